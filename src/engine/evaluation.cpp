#include "engine/evaluation.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <map>

#include "engine/patched_pass.h"
#include "engine/readout.h"

namespace circuitsweep::engine {
namespace {

// Schedules and final streams are held for this many circuits at a time.
constexpr std::size_t kCircuitsAtOnce = 32;

class PartEvaluator {
 public:
  // `finals` is [schedules, the block's pairs, d_model].
  PartEvaluator(Context& context, const Part& part, const std::vector<Schedule>& schedules,
                const Tensor& finals)
      : context_(context),
        part_(part),
        schedules_(schedules),
        finals_(finals.narrow(1, static_cast<std::int64_t>(part.range.first),
                              static_cast<std::int64_t>(part.range.count))),
        end_rows_(context.table(part.packing.end_rows)) {}

  void run(const std::vector<int>& chosen) {
    for (const int index : chosen) {
      switch (schedules_[index].outcome) {
        case Schedule::Outcome::Fixed:
          gather_final(context_, part_.fixed, part_.fixed_prompts, finals_[index]);
          break;
        case Schedule::Outcome::Own:
          gather_final(context_, part_.own, part_.own_prompts, finals_[index]);
          break;
        case Schedule::Outcome::Computed:
          if (!has_room_for(schedules_[index])) run_batch();
          batch_.push_back(&schedules_[index]);
          extent_ = extent_.with(schedules_[index]);
          break;
      }
    }
    run_batch();
  }

 private:
  bool has_room_for(const Schedule& schedule) const {
    return extent_.circuits < context_.tuning.batch_circuits &&
           patched_pass_bytes(context_.model(), context_.operand_type(), extent_.with(schedule),
                              part_.tokens.rows) <= context_.tuning.pass_bytes;
  }

  void run_batch() {
    if (batch_.empty()) return;
    const Tensor streams = run_patched_pass(context_, part_, batch_);
    for (int member = 0; member < std::ssize(batch_); ++member) {
      const Tensor out = finals_[batch_[member] - schedules_.data()];
      context_.run(
          kernels::Blend{context_.model().d_model, operand(out), rows(streams[member], end_rows_.data())},
          {out.size(0)});
    }
    batch_.clear();
    extent_ = {};
  }

  Context& context_;
  const Part& part_;
  const std::vector<Schedule>& schedules_;
  Tensor finals_;
  RowTable end_rows_;
  std::vector<const Schedule*> batch_;
  PassExtent extent_;
};

Tensor blank_finals(const Context& context, const ReferenceRuns& reference, std::int64_t count) {
  return at::empty({count, std::ssize(reference.pairs), context.model().d_model},
                   at::device(context.device()));
}

// Schedules that cut a block into the same parts.
struct Cut {
  std::vector<Range> parts;
  std::vector<int> schedules;
};

// A small circuit has few slots, so its passes take more rows, and read the weights less often.
std::map<std::size_t, Cut> cuts_by_count(const Context& context, const std::vector<Schedule>& schedules,
                                         const std::vector<std::int64_t>& pair_rows) {
  constexpr std::int64_t kSample = 256;
  const Tuning& tuning = context.tuning;
  std::map<std::size_t, Cut> cuts;
  for (int index = 0; index < std::ssize(schedules); ++index) {
    const std::int64_t bytes = patched_pass_bytes(context.model(), context.operand_type(),
                                                  PassExtent{}.with(schedules[index]), kSample);
    const std::int64_t rows =
        std::clamp<std::int64_t>(tuning.pass_bytes * kSample / bytes, 1, tuning.pass_rows);
    std::vector<Range> parts = split_evenly(pair_rows, rows);
    Cut& cut = cuts[parts.size()];  // an even split follows from its count
    cut.parts = std::move(parts);
    cut.schedules.push_back(index);
  }
  return cuts;
}

}  // namespace

std::vector<MetricValues> evaluate(Context& context, const ReferenceRuns& reference,
                                   std::span<const Circuit> circuits, Intervention intervention,
                                   std::span<const Metric> metrics, const Means* means) {
  const auto schedule = [&](std::size_t i) { return compile(context.model(), circuits[i], intervention); };
  return run_schedules(context, reference, circuits.size(), schedule, {intervention.fill, means}, Base::Fill,
                       metrics);
}

std::vector<MetricValues> run_schedules(Context& context, const ReferenceRuns& reference, std::size_t count,
                                        const std::function<Schedule(std::size_t)>& schedule,
                                        const Filling& filling, Base base, std::span<const Metric> metrics) {
  const std::vector<std::int64_t> pair_rows = rows_by_pair(reference, filling, Sharing::CommonStarts);
  Readout readout(context, reference, metrics);
  std::vector<Tensor> values;
  for (std::size_t first = 0; first < count; first += kCircuitsAtOnce) {
    std::vector<Schedule> schedules;
    for (std::size_t i = first; i < std::min(first + kCircuitsAtOnce, count); ++i) {
      densify(context.model(), context.tuning.dense_share, schedules.emplace_back(schedule(i)));
    }
    const Tensor finals = blank_finals(context, reference, std::ssize(schedules));
    for (const auto& [count_of_parts, cut] : cuts_by_count(context, schedules, pair_rows)) {
      for (const Range range : cut.parts) {
        const Part part(context, reference, range, filling, Sharing::CommonStarts, base);
        PartEvaluator(context, part, schedules, finals).run(cut.schedules);
      }
    }
    for (std::int64_t index = 0; index < finals.size(0); ++index)
      values.push_back(readout.measure(finals[index]));
  }
  std::vector<MetricValues> results(values.size());
  std::ranges::transform(values, results.begin(), to_metric_values);
  return results;
}

MetricValues unpatched_metrics(Context& context, const ReferenceRuns& reference, const RowsByPrompt& prompts,
                               std::span<const Metric> metrics) {
  const Tensor final = blank_finals(context, reference, 1)[0];
  gather_final(context, reference.activations, prompts, final);
  return to_metric_values(Readout(context, reference, metrics).measure(final));
}

}  // namespace circuitsweep::engine
