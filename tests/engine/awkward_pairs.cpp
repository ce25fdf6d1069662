#include "engine/awkward_pairs.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>
#include <string_view>

#include "support/tiny.h"

namespace circuitsweep::testing {
namespace {

// A letter is a token, and '^' is BOS. The capitals are the span that is named "changed".
struct WrittenPrompts {
  std::string_view clean;
  std::string_view corrupted;
};

constexpr auto kEqualPrompts = std::to_array<WrittenPrompts>({
    {"^abCdef", "^abXdef"},
    {"^abgH", "^abgY"},
    {"IJkl", "XYkz"},
    {"^aMnopqr", "^aZnopyr"},
    {"^aBc", "^aBc"},
});

constexpr auto kUnequalPrompts = std::to_array<WrittenPrompts>({
    {"^aBCDef", "^aXef"},
    {"^aBef", "^aXYZef"},
    {"^aBCdefg", "^aXdyzwvg"},  // a common run lies between two differing spans
    {"^aBcd", "^aXYBcd"},       // one differing span is empty
    {"^aXYBcd", "^aBcd"},
    {"^abCDE", "^abC"},  // one prompt is the start of the other
    {"^abC", "^abCDE"},
    {"Hij", "XHij"},  // no token comes before the surplus
    {"XYHij", "Hij"},
    {"^abC", "^abXY"},
    {"^aBcdefgh", "^XYacdefgh"},  // the common end is longer than some sliding windows
    {"^Aaa", "^Aaaaa"},
    {"A", "XY"},
});

// The letters a to d are the model's most likely tokens after the clean prompt, in turn. Others are not.
struct WrittenAnswers {
  std::vector<std::string_view> correct;
  std::vector<std::string_view> incorrect;
  int shared = 0;
};

const auto kWrittenAnswers = std::to_array<WrittenAnswers>({
    {},  // the one-token answers serve
    {{"abc", "ab"}, {"axy"}, 1},
    {{"xy", "ab"}, {"y"}},
    {{"ab"}, {"ax"}, 1},
    {{"ax"}, {"abc"}},
    {{"abcd"}, {"abx"}, 2},
    {{"xa"}, {"xb", "xyb"}, 1},
});

std::vector<Token> tokens_of(std::string_view text) {
  const auto token = [](char letter) { return letter == '^' ? kTinyBos : 10 + std::tolower(letter) - 'a'; };
  return {std::from_range, text | std::views::transform(token)};
}

Span capitals_of(std::string_view text) {
  const auto is_capital = [](char letter) { return std::isupper(letter) != 0; };
  return {.first = static_cast<int>(std::ranges::find_if(text, is_capital) - text.begin()),
          .count = static_cast<int>(std::ranges::count_if(text, is_capital))};
}

// By letter: "abcd" and then "xy".
std::vector<Token> answer_tokens(const DenseModel& dense, std::vector<Token> prompt) {
  std::vector<Token> tokens;
  while (tokens.size() < 4) {
    const std::vector<double> logits = dense.logits(prompt);
    tokens.push_back(static_cast<Token>(std::ranges::max_element(logits) - logits.begin()));
    prompt.push_back(tokens.back());
  }
  for (Token unlikely = 50; tokens.size() < 6; ++unlikely) {
    if (!std::ranges::contains(tokens, unlikely)) tokens.push_back(unlikely);
  }
  return tokens;
}

Pair pair_of(const DenseModel& dense, WrittenPrompts prompts, const WrittenAnswers& answers) {
  Pair pair{.clean = tokens_of(prompts.clean),
            .corrupted = tokens_of(prompts.corrupted),
            .has_bos = prompts.clean.starts_with('^')};
  const NamedSpans changed{.clean = capitals_of(prompts.clean), .corrupted = capitals_of(prompts.corrupted)};
  const auto length = static_cast<int>(pair.clean.size());
  pair.spans = {{"changed", changed}};
  pair.positions = {{"changed", changed.clean.end() - 1}, {"middle", length / 2}, {"end", length - 1}};

  const std::vector<Token> tokens = answer_tokens(dense, pair.clean);
  const auto spell = [&](std::string_view text) {
    const auto token = [&](char letter) { return tokens.at(std::string_view("abcdxy").find(letter)); };
    return std::vector<Token>(std::from_range, text | std::views::transform(token));
  };
  pair.correct = spell("ax");
  pair.incorrect = spell("y");
  pair.answers = {.correct = {std::from_range, answers.correct | std::views::transform(spell)},
                  .incorrect = {std::from_range, answers.incorrect | std::views::transform(spell)},
                  .shared = answers.shared};
  for (int i = 0; i < answers.shared; ++i) {
    pair.clean.push_back(pair.answers.correct[0][i]);
    pair.corrupted.push_back(pair.clean.back());
  }
  return pair;
}

}  // namespace

std::vector<Pair> awkward_pairs(const DenseModel& dense, int turn, int equal, int unequal) {
  std::vector<Pair> pairs;
  for (int row = 0; row < equal + unequal; ++row) {
    const WrittenPrompts prompts = row < equal
                                       ? kEqualPrompts[(turn * equal + row) % kEqualPrompts.size()]
                                       : kUnequalPrompts[(turn * unequal + row) % kUnequalPrompts.size()];
    Pair& pair = pairs.emplace_back(
        pair_of(dense, prompts, kWrittenAnswers[(turn + 2 * row) % kWrittenAnswers.size()]));
    pair.row = row;
    pair.group = row == 1 ? "alone" : "";
  }
  return pairs;
}

}  // namespace circuitsweep::testing
