#include "engine/answer_lists.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <ranges>
#include <utility>

#include "circuitsweep/error.h"

namespace circuitsweep::engine {
namespace {

void require_answers(const Pair& pair, const MetricTraits& metric) {
  const bool whole = metric.reads_whole_answers && !pair.answers.empty();
  const bool has_correct = whole ? !pair.answers.correct.empty() : !pair.correct.empty();
  const bool has_incorrect = whole ? !pair.answers.incorrect.empty() : !pair.incorrect.empty();
  if ((has_correct || !metric.needs_answers) && (has_incorrect || !metric.needs_incorrect)) return;
  throw InputError(std::format("row {}: this metric needs a correct{} answer", pair.row + 1,
                               metric.needs_incorrect ? " and an incorrect" : ""));
}

// Appends the next token of each of `answers` that the target continues. They are all the pair's correct
// answers, or all its incorrect ones. Gives the fraction of them that it continues.
double add_next_tokens(const Target& target, const std::vector<std::vector<Token>>& answers, bool correct,
                       std::vector<kernels::Answer>& list) {
  const std::vector<Token>& start = target.continuation;
  const float weight = (correct ? 1.F : -1.F) / static_cast<float>(answers.size());
  double continued = 0;
  for (const std::vector<Token>& answer : answers) {
    if (answer.size() <= start.size() || !std::ranges::starts_with(answer, start)) continue;
    list.push_back({.column = answer[start.size()], .correct = correct, .weight = weight});
    ++continued;
  }
  return continued / static_cast<double>(answers.size());
}

// `most_likely` holds each target's most likely token.
double top1(std::span<const Target> targets, std::span<const double> most_likely) {
  std::map<std::vector<Token>, Token> next;
  for (const auto [target, token] : std::views::zip(targets, most_likely)) {
    if (std::isnan(token)) return token;
    next[target.continuation] = static_cast<Token>(token);
  }
  const std::vector<std::vector<Token>> correct = whole_answers(*targets.front().pair).correct;
  for (std::vector<Token> written; next.contains(written);) {
    written.push_back(next[written]);
    if (std::ranges::contains(correct, written)) return 1;
  }
  return 0;
}

}  // namespace

AnswerLists::AnswerLists(std::span<const Target> targets, Metric metric) {
  const MetricTraits& reads = traits(metric);
  const Pair* pair = nullptr;
  WholeAnswers whole;  // of `pair`
  for (const Target& target : targets) {
    require_answers(*target.pair, reads);
    double total = 0;
    if (reads.reads_whole_answers) {
      if (std::exchange(pair, target.pair) != target.pair) whole = whole_answers(*pair);
      total = add_next_tokens(target, whole.correct, true, answers);
      if (reads.needs_incorrect) total -= add_next_tokens(target, whole.incorrect, false, answers);
    } else {
      for (const Token token : target.pair->correct)
        answers.push_back({.column = token, .correct = true, .weight = 0});
      for (const Token token : target.pair->incorrect)
        answers.push_back({.column = token, .correct = false, .weight = 0});
    }
    total_weights.push_back(static_cast<float>(total));
    starts.push_back(static_cast<std::int32_t>(answers.size()));
  }
  const bool normalisers_cancel = metric == Metric::LogProbDiff &&
                                  std::ranges::all_of(total_weights, [](float total) { return total == 0; });
  needs_vocabulary = reads.needs_vocabulary && !normalisers_cancel;
}

double pair_value(Metric metric, std::span<const Target> targets, std::span<const double> values) {
  if (metric == Metric::Top1) return top1(targets, values);
  if (traits(metric).reads_whole_answers) return std::ranges::fold_left(values, 0.0, std::plus());
  return values[std::ranges::find_if(targets, &Target::is_own) - targets.begin()];
}

}  // namespace circuitsweep::engine
