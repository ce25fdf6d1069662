#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/generator.h"

namespace circuitsweep {

// Patterns with placeholders that word lists fill, such as "{name1} met {name2}" (see docs/data.md).
struct Template {
  std::string clean;
  std::string corrupted;
  std::vector<std::string> correct;
  std::vector<std::string> incorrect;
  std::string group;  // If empty, the group is the template's number.
};

using Word = std::map<std::string, std::string>;  // Forms by name. A plain word has only the form "".
using WordLists = std::map<std::string, std::vector<Word>>;

// Fills the templates with words, taking the templates in turn. A substitute takes words of equal length from
// each list, and the first substitutes keep the row's clean prompt. Throws InputError if a template is
// malformed or names a missing list or form.
Generator template_generator(const std::vector<Template>& templates, const WordLists& words);

}  // namespace circuitsweep
