#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/answers.h"
#include "data/encoder.h"

namespace circuitsweep {

// Limits the tokens of a row's answers beyond the first of each, since every run computes them all.
inline constexpr std::size_t kMaxAnswerTokens = 1024;

inline constexpr std::string_view kMisalignedAdvice =
    "`misaligned: align` pairs up the tokens of such rows, and `misaligned: drop` leaves them out";

// Encodes one dataset's rows for one model. What the run does not read is left out where it is faulty, and
// never refuses a row.
class RowEncoder {
 public:
  // `tokenizer` is null if the dataset has only token ids.
  RowEncoder(const ModelInput& model, const DatasetSpec& spec, Tokenizer* tokenizer);

  Pair encode(const Row& row, const UsedPositions& used);  // Throws InputError, usually a BadRow.

 private:
  std::string opening(std::string_view text) const;
  std::vector<Token> tokens_of(std::string_view text) const;

  void encode_ids(const Row& row, Pair& pair) const;
  void encode_text(const Row& row, Pair& pair) const;
  void encode_years(const Row& row, Pair& pair);
  void add_answers(const Row& row, const std::string* prompt, Pair& pair) const;
  AnswerTokens checked_answers(const Row& row, const std::string* prompt) const;
  void check_ending(const Row& row) const;
  void check_vocabulary(const std::vector<Token>& tokens) const;
  void check_prompts(const Pair& pair) const;
  void check_whole_answers(const Pair& pair) const;

  int position_at(std::string_view text, std::size_t offset, const std::vector<Token>& tokens) const;
  int position_after(std::string_view text, std::size_t offset, const std::vector<Token>& tokens) const;
  Span marked_tokens(const Prompt& prompt, Bytes word, Extent extent, const std::vector<Token>& tokens) const;
  void add_positions(const Row& row, bool are_read, Pair& pair) const;
  void add_marks(const Row& row, Pair& pair) const;

  const ModelInput& model_;
  const DatasetSpec& spec_;
  Tokenizer* tokenizer_;
  std::optional<Token> bos_;
  std::string bos_text_;
  std::map<std::string, Century> centuries_;
};

}  // namespace circuitsweep
