#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "circuitsweep/error.h"
#include "data/dataset.h"
#include "tokenizer/tokenizer.h"

// From a row's answers to the tokens that a metric compares. All of these throw InputError.
namespace circuitsweep {

// A row that this tokenizer cannot line up, though another might.
class Misaligned : public InputError {
 public:
  using InputError::InputError;
};

struct AnswerTokens {
  std::vector<Token> shared;  // what every answer starts with, to append to both prompts
  std::vector<Token> correct;
  std::vector<Token> incorrect;
};

// The answers at the first token where they part. `prompt` is the text that they follow, or null where
// the row gives token ids; `tokenizer` may be null where there is no text at all.
AnswerTokens encode_answers(const Row& row, const std::string* prompt, Tokenizer* tokenizer);

// Whether `answer` would run into the last word of `prompt`, as "John" after "gave it to".
bool joins_last_word(std::string_view prompt, std::string_view answer);

// The years of a century as a tokenizer writes them.
class Century {
 public:
  Century(Tokenizer& tokenizer, std::string_view digits);  // as " 17"

  // The years after `start_year` and the others, to follow a prompt that stops before the century.
  AnswerTokens answers(int start_year) const;

 private:
  std::vector<Token> stem_;
  std::vector<Token> years_;  // the token after the stem, for 00 to 99
};

}  // namespace circuitsweep
