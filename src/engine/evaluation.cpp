#include "engine/evaluation.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "engine/answer_runs.h"
#include "engine/neuron_evaluation.h"
#include "engine/patched_pass.h"
#include "engine/readout.h"

namespace circuitsweep::engine {
namespace {

// Computes the final streams of one batch, with as many schedules in each pass as there is room for.
class BatchEvaluator {
 public:
  // `finals` is [schedules, the block's targets, d_model].
  BatchEvaluator(Context& context, const TokenBatch& batch, const std::vector<Schedule>& schedules,
                 const Tensor& finals)
      : context_(context),
        batch_(batch),
        schedules_(schedules),
        finals_(finals.narrow(1, static_cast<std::int64_t>(batch.range.first),
                              static_cast<std::int64_t>(batch.range.count))),
        end_rows_(context.table(batch.packing.end_rows)) {}

  void run(const std::vector<int>& chosen) {
    for (const int index : chosen) {
      switch (schedules_[index].outcome) {
        case Schedule::Outcome::BaseRun:
          gather_final(context_, batch_.base.run, batch_.base.prompts, finals_[index]);
          break;
        case Schedule::Outcome::ChangedRun:
          gather_final(context_, batch_.changed.run, batch_.changed.prompts, finals_[index]);
          break;
        case Schedule::Outcome::Computed:
          if (!has_room_for(schedules_[index])) run_waiting();
          waiting_.push_back(&schedules_[index]);
          extent_ = extent_.with(schedules_[index]);
          break;
      }
    }
    run_waiting();
  }

 private:
  bool has_room_for(const Schedule& schedule) const {
    return extent_.circuits < context_.tuning.pass_circuits &&
           measure<PassBuffers>(context_.operand_type(), context_.model(), extent_.with(schedule),
                                batch_.tokens.rows) <= context_.tuning.pass_bytes;
  }

  void run_waiting() {
    if (waiting_.empty()) return;
    const Tensor streams = run_patched_pass(context_, batch_, waiting_);
    for (int index = 0; index < std::ssize(waiting_); ++index) {
      context_.copy(rows_of(streams[index], end_rows_.data()), finals_[waiting_[index] - schedules_.data()]);
    }
    waiting_.clear();
    extent_ = {};
  }

  Context& context_;
  const TokenBatch& batch_;
  const std::vector<Schedule>& schedules_;
  Tensor finals_;
  RowTable end_rows_;
  std::vector<const Schedule*> waiting_;
  PassExtent extent_;
};

// The batches that a block is split into, and the schedules that run on them.
struct Batching {
  std::vector<Range> batches;
  std::vector<int> schedules;
};

// A small circuit has few slots, so its passes can take more rows, and read the weights less often. A
// circuit's batches depend on that circuit alone, which keeps its bits independent of the others.
std::map<std::size_t, Batching> batchings_by_count(const Context& context,
                                                   const std::vector<Schedule>& schedules,
                                                   const std::vector<std::int64_t>& target_rows) {
  constexpr std::int64_t kSampleRows = 256;
  std::map<std::size_t, Batching> batchings;
  for (int index = 0; index < std::ssize(schedules); ++index) {
    const std::int64_t bytes = measure<PassBuffers>(context.operand_type(), context.model(),
                                                    PassExtent{}.with(schedules[index]), kSampleRows);
    std::vector<Range> batches = split_evenly(target_rows, context.tuning.rows_in_pass(bytes, kSampleRows));
    Batching& batching = batchings[batches.size()];  // an even split follows from its count
    batching.batches = std::move(batches);
    batching.schedules.push_back(index);
  }
  return batchings;
}

// The final streams of circuits that are all of neurons, or all of edges and nodes.
Tensor circuit_streams(Context& context, const ReferenceRuns& reference, std::span<const Circuit> circuits,
                       Intervention intervention, const FixedRun& fixed) {
  if (circuits.front().level() == Level::Neuron) {
    std::vector<NeuronLists> lists;
    for (const Circuit& circuit : circuits)
      lists.push_back(list_neurons(context.model(), circuit, intervention));
    return neuron_streams(context, reference, lists, fixed);
  }
  std::vector<Schedule> schedules;
  for (const Circuit& circuit : circuits)
    schedules.push_back(compile(context.model(), circuit, intervention, fixed.shifted));
  return final_streams(context, reference, std::move(schedules),
                       {.fixed = fixed, .sharing = Sharing::CommonStarts});
}

std::vector<MetricValues> evaluate_part(Context& context, const ReferenceRuns& reference,
                                        std::span<const Circuit> circuits, Intervention intervention,
                                        std::span<const Metric> metrics, const Means* means) {
  const FixedRun fixed = FixedRun::of(reference.pairs, intervention.fill, means);
  const auto same_pass = [](const Circuit& a, const Circuit& b) {
    return (a.level() == Level::Neuron) == (b.level() == Level::Neuron);
  };
  Readout readout(context, reference, metrics);
  std::vector<Tensor> values;  // left on the device until the end, so that a GPU never waits
  for (const auto alike : circuits | std::views::chunk_by(same_pass)) {
    for (const auto some : alike | std::views::chunk(kCircuitsAtOnce)) {
      const Tensor finals = circuit_streams(context, reference, some, intervention, fixed);
      for (std::int64_t index = 0; index < finals.size(0); ++index)
        values.push_back(readout.measure(finals[index]));
    }
  }
  const auto by_pair = [&](const Tensor& by_target) { return readout.by_pair(to_metric_values(by_target)); };
  return {std::from_range, values | std::views::transform(by_pair)};
}

}  // namespace

std::vector<MetricValues> evaluate(Context& context, const ReferenceRuns& reference,
                                   std::span<const Circuit> circuits, Intervention intervention,
                                   std::span<const Metric> metrics, const Means* means) {
  std::vector<MetricValues> results;
  for (const ReferenceRuns& part : runs_for(context, reference, metrics))
    append_pairs(results, evaluate_part(context, part, circuits, intervention, metrics, means));
  return results;
}

Tensor final_streams(Context& context, const ReferenceRuns& reference, std::vector<Schedule> schedules,
                     const BatchOptions& options) {
  for (Schedule& schedule : schedules) densify(context.model(), context.tuning.dense_fraction, schedule);
  const std::vector<std::int64_t> target_rows = rows_by_target(reference, options);
  Tensor finals =
      context.blank({std::ssize(schedules), std::ssize(reference.targets), context.model().d_model});
  for (const auto& [batch_count, batching] : batchings_by_count(context, schedules, target_rows)) {
    for (const Range targets : batching.batches) {
      const TokenBatch batch = TokenBatch::of(context, reference, targets, options);
      BatchEvaluator(context, batch, schedules, finals).run(batching.schedules);
    }
  }
  return finals;
}

MetricValues unpatched_metrics(Context& context, const ReferenceRuns& reference, Side side,
                               std::span<const Metric> metrics) {
  MetricValues values;
  for (const ReferenceRuns& part : runs_for(context, reference, metrics)) {
    Readout readout(context, part, metrics);
    append_pairs(values, readout.by_pair(to_metric_values(readout.measure_unpatched(side))));
  }
  return values;
}

}  // namespace circuitsweep::engine
