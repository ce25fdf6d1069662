#include "engine/targets.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>

#include "base/partners.h"

namespace circuitsweep::engine {
namespace {

// The answers that `metrics` read whole, the longest first. It is empty if the pair's answers are single
// tokens.
std::vector<std::vector<Token>> answers_read(const Pair& pair, std::span<const Metric> metrics) {
  const auto reads_incorrect = [](const MetricTraits& metric) {
    return metric.reads_whole_answers && metric.needs_incorrect;
  };
  if (!any_metric(metrics, &MetricTraits::reads_whole_answers)) return {};
  std::vector<std::vector<Token>> answers = pair.answers.correct;
  if (any_metric(metrics, reads_incorrect)) answers.append_range(pair.answers.incorrect);
  std::ranges::stable_sort(answers, std::greater(), std::ranges::size);
  return answers;
}

}  // namespace

Token Target::token(Side side, int position) const {
  const int written = pair->written_length(side);
  return position < written ? pair->prompt(side)[position] : continuation[position - written];
}

std::vector<int> Target::partners(Side side) const {
  std::vector<int> found = circuitsweep::partners(*pair, side);
  found.resize(pair->written_length(side));
  found.append_range(std::views::iota(pair->written_length(other(side)), length(other(side))));
  return found;
}

std::vector<Target> targets_of(std::span<const Pair> block, std::span<const Metric> metrics) {
  std::vector<Target> targets;
  for (const Pair& pair : block) {
    std::set<std::vector<Token>> listed;
    for (std::vector<Token>& start : answers_read(pair, metrics)) {
      for (bool first = true; !start.empty(); first = false) {
        start.pop_back();
        if (!listed.insert(start).second) break;
        targets.push_back({.pair = &pair, .continuation = start, .starts_branch = first});
      }
    }
    if (listed.empty())
      targets.push_back(
          {.pair = &pair, .continuation = {pair.clean.end() - pair.answers.shared, pair.clean.end()}});
  }
  return targets;
}

bool continues_prompts(std::span<const Pair> block, std::span<const Metric> metrics) {
  return targets_of(block, metrics).size() > block.size();
}

std::vector<std::vector<Token>> whole_answers(const Pair& pair, bool correct) {
  if (!pair.answers.empty()) return correct ? pair.answers.correct : pair.answers.incorrect;
  const auto alone = [](Token token) { return std::vector{token}; };
  return {std::from_range, (correct ? pair.correct : pair.incorrect) | std::views::transform(alone)};
}

int first_difference(const Pair& pair) {
  const auto differs = std::ranges::mismatch(pair.clean, pair.corrupted).in1 - pair.clean.begin();
  return std::min({static_cast<int>(differs), pair.written_length(Side::Clean) - 1,
                   pair.written_length(Side::Corrupted) - 1});
}

}  // namespace circuitsweep::engine
