#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace circuitsweep {

using Token = std::int32_t;

// One of a pair's two prompts.
enum class Side { Clean, Corrupted };

// Consecutive tokens of a prompt.
struct Span {
  int first = 0;
  int count = 1;

  int end() const { return first + count; }
  bool contains(int position) const { return position >= first && position < end(); }
  bool operator==(const Span&) const = default;
};

// The tokens that a name stands for in each prompt.
struct NamedSpans {
  Span clean;
  Span corrupted;

  bool operator==(const NamedSpans&) const = default;
};

// Answers with all their tokens, which only the metrics with MetricTraits::reads_whole_answers read.
struct WholeAnswers {
  std::vector<std::vector<Token>> correct;
  std::vector<std::vector<Token>> incorrect;
  // Both prompts already end in this many tokens, with which every answer starts. Every answer is longer.
  int shared = 0;

  bool empty() const { return correct.empty() && incorrect.empty(); }
  bool operator==(const WholeAnswers&) const = default;
};

// One example, as the model sees it. If the prompts differ in length, each token has a partner in the other
// prompt (docs/definitions.md).
struct Pair {
  std::vector<Token> clean;
  std::vector<Token> corrupted;
  // The tokens that a metric compares after the prompt. They may be empty if no metric reads them.
  std::vector<Token> correct;
  std::vector<Token> incorrect;
  bool has_bos = false;
  std::string group;                     // means are taken within a group
  std::map<std::string, int> positions;  // named indices into `clean`, BOS included
  std::int64_t row = 0;                  // which record of the source file, from 0
  WholeAnswers answers = {};             // if empty, each token of `correct` and `incorrect` is an answer
  // Some of the names in `positions`. Any other name stands for one clean token, and for that token's
  // partner.
  std::map<std::string, NamedSpans> spans = {};

  const std::vector<Token>& prompt(Side side) const { return side == Side::Clean ? clean : corrupted; }
  // The prompt's length without the answers' shared tokens.
  int written_length(Side side) const { return static_cast<int>(prompt(side).size()) - answers.shared; }
  bool has_equal_lengths() const { return clean.size() == corrupted.size(); }

  bool operator==(const Pair&) const = default;
};

}  // namespace circuitsweep
