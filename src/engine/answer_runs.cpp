#include "engine/answer_runs.h"

#include <ranges>

namespace circuitsweep::engine {
namespace {

bool has_targets(const ReferenceRuns& runs, std::span<const Metric> metrics) {
  return runs.targets == targets_of(runs.pairs, metrics);
}

}  // namespace

std::vector<Range> answer_parts(const Architecture& model, const Tuning& tuning, std::span<const Pair> block,
                                std::span<const Metric> metrics) {
  std::vector<std::int64_t> added_rows;  // each further target adds a token to both prompts
  for (const Pair& pair : block) added_rows.push_back(2 * (std::ssize(targets_of({&pair, 1}, metrics)) - 1));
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
  Reference& kept = reference.with_answers;
  for (const Range part : parts) {
    const std::span<const Pair> pairs = part.of(reference.pairs);
    const bool is_made = parts.size() == 1 && kept != nullptr && has_targets(*kept, metrics);
    if (!is_made) {
      kept.reset();
      kept = run_reference(context, pairs, metrics);
    }
    co_yield *kept;
  }
  if (parts.size() > 1) kept.reset();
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
