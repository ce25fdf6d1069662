#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/random.h"
#include "readers/row.h"

namespace circuitsweep {

inline constexpr std::size_t kGeneratedRows = 8192;

// Patterns with slots that word lists fill, such as "{name1} met {name2}". docs/data.md has the syntax.
struct Template {
  std::string clean;
  std::string corrupted;
  std::vector<std::string> correct;
  std::vector<std::string> incorrect;
  std::string group;  // empty: the template's number
};

using Word = std::map<std::string, std::string>;  // its forms, by name; a plain word has the one form ""
using WordLists = std::map<std::string, std::vector<Word>>;

using WordLength = std::function<std::size_t(const std::string& word)>;  // in tokens

// Makes a task's row for an index. Attempt 0 is the row itself, and later ones are its substitutes.
using Generator = std::function<Row(std::size_t index, int attempt, const WordLength& length)>;

// One of a row's independent streams of random numbers.
Random row_stream(std::size_t index, int stream);

// Fills the templates, in turn, with words. Substitutes take words of one length from each list, and the
// first ones keep the row's clean prompt. Throws InputError where a template is malformed or names a word
// that is not there.
Generator template_generator(const std::vector<Template>& templates, const WordLists& words);

struct GeneratedRows {
  std::vector<Row> rows;
  Generator substitute;  // takes an index into `rows`
};

// kGeneratedRows rows with distinct clean prompts, or as many as there are.
GeneratedRows generate_rows(const Generator& generator);

}  // namespace circuitsweep
