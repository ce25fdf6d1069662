#include "support/dense_metrics.h"

#include <algorithm>
#include <ranges>

#include "base/partners.h"

namespace circuitsweep::testing::dense {
namespace {

using Answers = std::vector<std::vector<Token>>;

Answers one_token_each(const std::vector<Token>& tokens) {
  return {std::from_range, tokens | std::views::transform([](Token token) { return std::vector{token}; })};
}

}  // namespace

std::vector<Token> Prompts::tokens(Side side) const {
  std::vector<Token> all = pair->prompt(side);
  all.append_range(appended);
  return all;
}

Tensor Prompts::partners(Side side) const {
  std::vector<int> found = circuitsweep::partners(*pair, side);
  const auto first = static_cast<int>(pair->prompt(other(side)).size());
  found.append_range(std::views::iota(first, first + static_cast<int>(appended.size())));
  return indices(found);
}

Tensor Term::value(const Tensor& logits, const Tensor& clean_logits) const {
  if (traits(metric).reads_whole_answers) {
    // The run ends before the answer's last token, so its last rows predict the answer.
    const Tensor rows = logits.slice(0, -std::ssize(answer));
    if (metric == Metric::Top1) return rows.argmax(1).eq(indices(answer)).all().to(at::kDouble);
    return rows.log_softmax(1).gather(1, indices(answer).unsqueeze(1)).sum().mul(weight);
  }
  const Tensor last = logits[-1];
  if (metric == Metric::Kl)
    return clean_logits[-1].softmax(0).dot(clean_logits[-1].log_softmax(0).sub(last.log_softmax(0)));
  const Tensor values = metric == Metric::ProbDiff ? last.softmax(0) : last;
  const Tensor correct = values.index_select(0, indices(prompts.pair->correct));
  const Tensor incorrect = values.index_select(0, indices(prompts.pair->incorrect));
  if (metric == Metric::LogitDiff) return correct.mean().sub(incorrect.mean());
  if (metric == Metric::ProbDiff) return correct.sum().sub(incorrect.sum());
  return correct.max().gt(incorrect.max()).to(at::kDouble);
}

std::vector<Term> terms_of(Metric metric, const Pair& pair) {
  if (!traits(metric).reads_whole_answers) return {{.metric = metric, .prompts = {.pair = &pair}}};
  std::vector<Term> terms;
  const auto add = [&](const Answers& answers, double sign) {
    for (const std::vector<Token>& answer : answers) {
      terms.push_back(
          {.metric = metric,
           .prompts = {.pair = &pair, .appended = {answer.begin() + pair.answers.shared, answer.end() - 1}},
           .answer = answer,
           .weight = sign / static_cast<double>(answers.size())});
    }
  };
  add(pair.answers.empty() ? one_token_each(pair.correct) : pair.answers.correct, 1);
  if (metric == Metric::LogProbDiff)
    add(pair.answers.empty() ? one_token_each(pair.incorrect) : pair.answers.incorrect, -1);
  return terms;
}

std::vector<DenseValues> tabulate(const Transformer& net, std::span<const Pair> pairs,
                                  std::span<const Metric> metrics, std::size_t count,
                                  const std::function<std::vector<Tensor>(const Prompts&)>& run) {
  std::vector<DenseValues> results(count, DenseValues(metrics.size(), std::vector<double>(pairs.size())));
  for (const auto [p, pair] : std::views::enumerate(pairs)) {
    std::map<std::vector<Token>, std::vector<Tensor>> logits;  // by the appended tokens
    for (const auto [m, metric] : std::views::enumerate(metrics)) {
      for (const Term& term : terms_of(metric, pair)) {
        const auto [found, is_new] = logits.try_emplace(term.prompts.appended);
        if (is_new) found->second = run(term.prompts);
        const Tensor clean_logits = net.real_run(term.prompts.tokens(Side::Clean)).logits;
        for (const auto [result, own] : std::views::zip(results, found->second)) {
          const auto value = term.value(own, clean_logits).item<double>();
          result[m][p] = metric == Metric::Top1 ? std::max(result[m][p], value) : result[m][p] + value;
        }
      }
    }
  }
  return results;
}

}  // namespace circuitsweep::testing::dense
