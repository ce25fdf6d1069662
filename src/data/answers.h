#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "circuitsweep/error.h"
#include "data/dataset.h"
#include "tokenizer/tokenizer.h"

// Turns a row's answers into the tokens that a metric compares. Bad answers throw InputError.
namespace circuitsweep {

// The error for a row whose prompts this tokenizer cannot line up, though another tokenizer might.
class Misaligned : public InputError {
 public:
  using InputError::InputError;
};

struct AnswerTokens {
  std::vector<Token> shared;  // The tokens that all answers start with. They are appended to both prompts.
  std::vector<Token> correct;
  std::vector<Token> incorrect;
};

// Finds the first token at which the answers differ. `prompt` is the text that they follow, or null if the
// row gives token ids. `tokenizer` may be null if the row has no text.
AnswerTokens encode_answers(const Row& row, const std::string* prompt, Tokenizer* tokenizer);

// Whether `answer` would run into the last word of `prompt`, as "John" does after "gave it to".
bool joins_last_word(std::string_view prompt, std::string_view answer);

// The years of a century as a tokenizer writes them.
class Century {
 public:
  Century(Tokenizer& tokenizer, std::string_view digits);  // `digits` has a leading space, as in " 17".

  // The years after `start_year` are correct and the rest incorrect. The prompt stops before the century.
  AnswerTokens answers(int start_year) const;

 private:
  std::vector<Token> stem_;
  std::vector<Token> years_;  // the token after the stem, for 00 to 99
};

}  // namespace circuitsweep
