#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "circuitsweep/pair.h"
#include "readers/row_fault.h"

namespace circuitsweep {

using Prompt = std::variant<std::string, std::vector<Token>>;
using Answer = std::variant<std::string, std::vector<Token>>;

// The end of a text prompt if that is a space and two digits, as in " 17". Otherwise it is empty.
inline std::string_view century_of(const Prompt& prompt) {
  const auto* text = std::get_if<std::string>(&prompt);
  if (text == nullptr || text->size() < 3) return {};
  const std::string_view end = std::string_view(*text).substr(text->size() - 3);
  return end[0] == ' ' && end.find_first_not_of("0123456789", 1) == std::string_view::npos ? end : "";
}

// Consecutive bytes of a text prompt.
struct Bytes {
  std::size_t begin = 0;
  std::size_t end = 0;
};

// Which of a word's tokens a name stands for.
enum class Extent { First, Last, All };

// A named word in each of a generated row's prompts. The encoder turns it into token positions. A word of no
// bytes stands for the token after it.
struct Mark {
  std::string name;
  Extent extent = Extent::First;
  Bytes clean;
  std::optional<Bytes> corrupted;
};

// One example, before it meets a tokenizer.
struct Row {
  Prompt clean;
  Prompt corrupted;
  std::vector<Answer> correct;
  std::vector<Answer> incorrect;
  std::optional<int> start_year;  // For greater-than, which has no answers: the two digits to exceed.
  std::string group;
  std::map<std::string, int> positions;  // not counting BOS
  std::vector<Mark> marks;
  std::int64_t record = 0;          // The row's index in its file, from 0.
  std::int64_t line = 0;            // The row's line in its file, from 1; 0 if the format has no lines.
  bool answers_as_written = false;  // In the file's layout, no space comes between punctuation and an answer.
  // The prompt's length under the tokenizer that `positions` were made for.
  std::optional<int> labelled_tokens;
  std::string positions_fault;    // Why `positions` could not be read, which matters only if they are used.
  std::optional<RowFault> fault;  // Set if the row could not be read. It stays, so that no draw moves.
};

}  // namespace circuitsweep
