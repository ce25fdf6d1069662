#include "engine/targets.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <utility>

#include "base/partners.h"

namespace circuitsweep::engine {
namespace {

// A pair's targets, without their partners.
std::vector<Target> list_targets(const Pair& pair, std::span<const Metric> metrics) {
  std::vector<Target> targets;
  std::set<std::vector<Token>> listed;
  for (std::vector<Token>& start : answers_read(pair, metrics)) {
    for (bool first = true; !start.empty(); first = false) {
      start.pop_back();
      if (!listed.insert(start).second) break;
      targets.push_back({.pair = &pair, .continuation = start, .starts_branch = first});
    }
  }
  if (!targets.empty()) return targets;
  return {{.pair = &pair, .continuation = {pair.clean.end() - pair.answers.shared, pair.clean.end()}}};
}

}  // namespace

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

Token Target::token(Side side, int position) const {
  const int written = pair->written_length(side);
  return position < written ? pair->prompt(side)[position] : continuation[position - written];
}

int Target::partner(Side side, int position) const {
  if (pair_partners == nullptr) return position;
  if (const int in_answer = position - pair->written_length(side); in_answer >= 0)
    return pair->written_length(other(side)) + in_answer;
  return (side == Side::Clean ? pair_partners->clean : pair_partners->corrupted)[position];
}

std::optional<Span> Target::named_span(const std::string& name, Side side) const {
  if (side == Side::Clean || pair->spans.contains(name)) return circuitsweep::named_span(*pair, name, side);
  return circuitsweep::named_span(*pair, name, Side::Clean).transform([&](Span clean) {
    return Span{.first = partner(Side::Clean, clean.first)};
  });
}

std::vector<Target> targets_of(std::span<const Pair> block, std::span<const Metric> metrics) {
  std::vector<Target> targets;
  for (const Pair& pair : block) {
    const auto found = pair.has_equal_lengths()
                           ? nullptr
                           : std::make_shared<const PairPartners>(partners(pair, Side::Clean),
                                                                  partners(pair, Side::Corrupted));
    for (Target& target : list_targets(pair, metrics))
      targets.emplace_back(std::move(target)).pair_partners = found;
  }
  return targets;
}

std::size_t count_targets(const Pair& pair, std::span<const Metric> metrics) {
  return list_targets(pair, metrics).size();
}

bool continues_prompts(std::span<const Pair> block, std::span<const Metric> metrics) {
  return std::ranges::any_of(block, [&](const Pair& pair) { return count_targets(pair, metrics) > 1; });
}

WholeAnswers whole_answers(const Pair& pair) {
  if (!pair.answers.empty()) return pair.answers;
  const auto each_alone = std::views::transform([](Token token) { return std::vector{token}; });
  return {.correct = {std::from_range, pair.correct | each_alone},
          .incorrect = {std::from_range, pair.incorrect | each_alone}};
}

int first_difference(const Pair& pair) {
  const auto differs = std::ranges::mismatch(pair.clean, pair.corrupted).in1 - pair.clean.begin();
  return std::min({static_cast<int>(differs), pair.written_length(Side::Clean) - 1,
                   pair.written_length(Side::Corrupted) - 1});
}

}  // namespace circuitsweep::engine
