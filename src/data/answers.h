#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"
#include "tokenizer/tokenizer.h"

// Turns a row's answers into the tokens that a metric reads. Bad answers throw BadRow.
namespace circuitsweep {

struct AnswerTokens {
  std::vector<Token> shared;  // The tokens that all answers start with. They are appended to both prompts.
  // Each answer's token after those. Both are empty if these tokens do not tell the two sides apart.
  std::vector<Token> correct;
  std::vector<Token> incorrect;
  WholeAnswers whole;  // Empty if every answer is one token.
};

// Finds the answers' tokens, and the first at which they differ. `prompt` is the text that they follow, or
// null if the row gives token ids, and then `tokenizer` may be null too.
AnswerTokens encode_answers(const Row& row, const std::string* prompt, const DatasetSpec& spec,
                            Tokenizer* tokenizer);

// The text of some tokens, joined.
std::string text_of(const std::vector<Token>& tokens, const Tokenizer& tokenizer);

// Refuses a text answer that lacks the space which usually follows such a prompt.
void check_answer_spaces(const Row& row, std::string_view prompt);

// Whether `answer` would run into the last word of `prompt`, as "John" does after "gave it to".
bool joins_last_word(std::string_view prompt, std::string_view answer);

// The years of a century as a tokenizer writes them.
class Century {
 public:
  Century(Tokenizer& tokenizer, std::string_view digits);  // `digits` has a leading space, as in " 17".

  // The years after `start_year` are correct and the rest incorrect, and a side is empty if no token is its
  // own. The prompt stops before the century.
  AnswerTokens answers(int start_year) const;

 private:
  std::vector<Token> stem_;
  std::vector<Token> years_;  // the token after the stem, for 00 to 99
};

}  // namespace circuitsweep
