#include "engine/answer_runs.h"

#include <algorithm>
#include <ranges>

namespace circuitsweep::engine {
namespace {

// The runs of a whole block with its answers, which are kept for the next call that reads the same answers.
Reference kept_runs(Context& context, const ReferenceRuns& reference, std::span<const Metric> metrics) {
  Reference kept = reference.with_answers.exchange(nullptr);
  if (kept == nullptr || !std::ranges::equal(kept->targets, targets_of(reference.pairs, metrics), {},
                                             &Target::continuation, &Target::continuation)) {
    kept.reset();
    kept = run_reference(context, reference.pairs, metrics);
  }
  reference.with_answers = kept;
  return kept;
}

}  // namespace

std::vector<Range> answer_parts(const Architecture& model, const Tuning& tuning, std::span<const Pair> block,
                                std::span<const Metric> metrics) {
  std::vector<std::int64_t> added_rows;  // each further target adds a token to both prompts
  for (const Pair& pair : block)
    added_rows.push_back(2 * (static_cast<std::int64_t>(count_targets(pair, metrics)) - 1));
  return split_evenly(added_rows, block_row_limit(model, tuning));
}

std::generator<const ReferenceRuns&> runs_for(Context& context, const ReferenceRuns& reference,
                                              std::span<const Metric> metrics) {
  check_pairs(context.model(), reference.pairs, metrics);
  if (!continues_prompts(reference.pairs, metrics)) {
    co_yield reference;
    co_return;
  }
  const std::vector<Range> parts = answer_parts(context.model(), context.tuning, reference.pairs, metrics);
  for (const Range part : parts) {
    const Reference runs = parts.size() == 1 ? kept_runs(context, reference, metrics)
                                             : run_reference(context, part.of(reference.pairs), metrics);
    co_yield *runs;
  }
}

void append_pairs(MetricValues& values, const MetricValues& more) {
  values.resize(more.size());
  for (const auto [of_metric, added] : std::views::zip(values, more)) of_metric.append_range(added);
}

void append_pairs(std::vector<MetricValues>& results, const std::vector<MetricValues>& more) {
  results.resize(more.size());
  for (const auto [values, added] : std::views::zip(results, more)) append_pairs(values, added);
}

}  // namespace circuitsweep::engine
