#include "engine/pair_checks.h"

#include <algorithm>
#include <format>
#include <string>

#include "circuitsweep/error.h"
#include "engine/targets.h"

namespace circuitsweep::engine {
namespace {

class PairChecker {
 public:
  PairChecker(const Architecture& model, const Pair& pair) : model_(model), pair_(pair) {}

  void check(std::span<const Metric> metrics) const {
    check_prompts();
    for (const auto field : {&Pair::clean, &Pair::corrupted, &Pair::correct, &Pair::incorrect})
      check_tokens(pair_.*field);
    check_positions();
    if (any_metric(metrics, &MetricTraits::reads_whole_answers)) check_answers(metrics);
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    throw InputError(std::format("row {}: {}", pair_.row + 1, cause));
  }

  void check_prompts() const {
    const auto [shorter, longer] = std::minmax({std::ssize(pair_.clean), std::ssize(pair_.corrupted)});
    if (shorter == 0 || longer > model_.context) {
      refuse(std::format("the prompts have {} and {} tokens, but need from 1 to {}", pair_.clean.size(),
                         pair_.corrupted.size(), model_.context));
    }
    const int shared = pair_.answers.shared;
    if (shared < 0 || shared >= shorter ||
        !std::ranges::ends_with(pair_.corrupted, std::span(pair_.clean).last(shared)))
      refuse(std::format("the prompts do not end in {} shared tokens of the answers", shared));
  }

  void check_tokens(const std::vector<Token>& tokens) const {
    if (std::ranges::any_of(tokens, [&](Token token) { return token < 0 || token >= model_.vocab; }))
      refuse(std::format("a token id is outside the vocabulary of {}", model_.vocab));
  }

  void check_positions() const {
    const auto check_span = [&](const std::string& name, Span span, Side side) {
      if (span.first >= 0 && span.count > 0 && span.end() <= std::ssize(pair_.prompt(side))) return;
      refuse(std::format("the position {:?} is {}, outside the prompt's {} tokens", name,
                         span.first < 0 ? span.first : span.end() - 1, pair_.prompt(side).size()));
    };
    for (const auto& [name, position] : pair_.positions) check_span(name, {.first = position}, Side::Clean);
    for (const auto& [name, spans] : pair_.spans) {
      check_span(name, spans.clean, Side::Clean);
      check_span(name, spans.corrupted, Side::Corrupted);
    }
  }

  void check_answers(std::span<const Metric> metrics) const {
    const auto shared = std::span(pair_.clean).last(pair_.answers.shared);
    for (const auto* answers : {&pair_.answers.correct, &pair_.answers.incorrect}) {
      for (const std::vector<Token>& answer : *answers) {
        check_tokens(answer);
        if (answer.size() <= shared.size() || !std::ranges::starts_with(answer, shared))
          refuse(std::format("each answer must go on after the {} tokens that the answers share",
                             shared.size()));
      }
    }
    if (!shared.empty() && pair_.answers.empty())
      refuse("the prompts end in shared tokens, but no whole answer is given");
    // An answer's last token is only read, so it needs no place in the context.
    const int written = std::max(pair_.written_length(Side::Clean), pair_.written_length(Side::Corrupted));
    for (const std::vector<Token>& answer : answers_read(pair_, metrics)) {
      if (written + std::ssize(answer) - 1 > model_.context)
        refuse(
            std::format("a prompt and its answer are longer than the model's context of {}", model_.context));
    }
  }

  const Architecture& model_;
  const Pair& pair_;
};

}  // namespace

void check_pairs(const Architecture& model, std::span<const Pair> block, std::span<const Metric> metrics) {
  if (block.empty()) throw InputError("a block needs at least one pair");
  for (const Pair& pair : block) PairChecker(model, pair).check(metrics);
}

}  // namespace circuitsweep::engine
