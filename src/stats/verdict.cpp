#include "stats/verdict.h"

#include <cmath>
#include <format>
#include <utility>

namespace circuitsweep {

ThresholdSide side_of(const Estimate& estimate, double threshold) {
  if (std::isnan(estimate.value)) return ThresholdSide::None;
  if (estimate.low >= threshold) return ThresholdSide::Above;
  return estimate.high < threshold ? ThresholdSide::Below : ThresholdSide::Across;
}

void Qualifiers::merge(const Qualifiers& other_seed) {
  const auto keep_least = [](std::optional<std::size_t>& least, std::optional<std::size_t> other) {
    if (other && (!least || *other < *least)) least = other;
  };
  shares_rows = shares_rows || other_seed.shares_rows;
  whole_graph = whole_graph || other_seed.whole_graph;
  keep_least(search_pairs, other_seed.search_pairs);
  keep_least(small_own_group, other_seed.small_own_group);
}

std::optional<Ruling> obstacle_of(const TaskFindings& task) {
  if (task.capable == false) return Ruling{Verdict::NoClaim, "the model is not clearly above chance"};
  if (!task.distinct_pairs)
    return Ruling{Verdict::Inconclusive, "the distinct pairs were not counted; run the job again"};
  if (*task.distinct_pairs >= kFewestPairs) return std::nullopt;
  return Ruling{Verdict::Inconclusive, std::format("only {} of the {} distinct pairs that a verdict needs",
                                                   *task.distinct_pairs, kFewestPairs)};
}

Ruling decide_verdict(const Findings& findings, double threshold) {
  const ThresholdSide side = side_of(findings.tested, threshold);
  if (side == ThresholdSide::None && findings.task.capable != false) return {};
  if (std::optional<Ruling> obstacle = obstacle_of(findings.task)) return std::move(*obstacle);
  if (side == ThresholdSide::Across) return {Verdict::Inconclusive, "the interval includes the threshold"};
  if (findings.denominator && findings.denominator->low <= 0 && findings.denominator->high >= 0)
    return {Verdict::Inconclusive, std::string(kUnclearDenominator)};
  if (side == ThresholdSide::Below) return {.verdict = Verdict::NotMet};
  if (findings.above_chance == false)
    return {Verdict::Inconclusive, "past the threshold, but the circuit itself is not clearly above chance"};
  return {.verdict = Verdict::Met};
}

Ruling qualified(Ruling ruling, Intervention intervention, const Qualifiers& qualifiers) {
  const auto add = [&](std::string_view remark) {
    ruling.note.append(ruling.note.empty() ? "" : "; ").append(remark);
  };
  if (ruling.verdict == Verdict::Met) {
    if (qualifiers.shares_rows) add("rows not held out");
    if (intervention.fill == Fill::Clean && !qualifiers.has_random_circuits)
      add("no random circuits, which may pass `restore` too");
    if (qualifiers.whole_graph) add("the whole graph");
    if (qualifiers.empty_passes) add("the empty circuit passes too");
  }
  if (qualifiers.search_pairs && *qualifiers.search_pairs < kFewestPairs)
    add(std::format("the size was chosen on few distinct pairs ({})", *qualifiers.search_pairs));
  if (qualifiers.small_own_group) {
    add(std::format("the means include the evaluated rows, in a group of only {}",
                    *qualifiers.small_own_group));
  }
  return ruling;
}

}  // namespace circuitsweep
