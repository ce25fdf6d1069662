#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "circuitsweep/pair.h"

namespace circuitsweep {

using Prompt = std::variant<std::string, std::vector<Token>>;
using Answer = std::variant<std::string, Token>;

// A named byte offset in each of a generated row's prompts. The encoder turns it into a token position.
struct Mark {
  std::string name;
  std::size_t clean = 0;
  std::optional<std::size_t> corrupted;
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
  std::int64_t record = 0;  // The row's index in its file, from 0.
  std::int64_t line = 0;    // The row's line in its file, from 1; 0 if the format has no lines.
};

}  // namespace circuitsweep
