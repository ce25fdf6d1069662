#include "tasks/templates.h"

#include <algorithm>
#include <format>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/random.h"
#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr int kTriesForLength = 64;  // Draws of a word before any length is accepted.

// Literal text and the placeholder after it. "{name2.plural@S1}" has a variable, a form and a mark.
struct Part {
  std::string literal;
  int variable = -1;
  std::string form;
  std::string mark;
};
using Pattern = std::vector<Part>;

struct Variable {
  std::string name;
  const std::vector<Word>* words;
};

class Filler {
 public:
  Filler(const Template& source, const WordLists& lists, std::size_t number)
      : group_(source.group.empty() ? std::to_string(number) : source.group) {
    clean_ = parse(source.clean, lists);
    clean_variables_ = variables_.size();
    corrupted_ = parse(source.corrupted, lists);
    for (const std::string& answer : source.correct) correct_.push_back(parse(answer, lists));
    for (const std::string& answer : source.incorrect) incorrect_.push_back(parse(answer, lists));
  }

  Row fill(std::size_t index, int attempt, const WordLength& length) const {
    // The first attempts, and every fourth later attempt, keep the clean prompt and redraw the other words.
    const bool same_prompt = attempt < 4 || attempt % 4 == 0;
    Random for_clean = row_stream(index, same_prompt ? 0 : 2 * attempt);
    Random for_rest = row_stream(index, (2 * attempt) + 1);
    std::vector<const Word*> chosen;
    for (const Variable& variable : variables_) {
      const bool in_clean = chosen.size() < clean_variables_;
      const bool any_length = in_clean ? same_prompt : attempt == 0;
      chosen.push_back(
          choose(variable, chosen, in_clean ? for_clean : for_rest, any_length ? nullptr : &length));
    }
    std::map<std::string, std::size_t> clean_marks;
    std::map<std::string, std::size_t> other_marks;
    Row row{.clean = render(clean_, chosen, clean_marks),
            .corrupted = render(corrupted_, chosen, other_marks),
            .group = group_};
    for (const auto& [name, offset] : clean_marks) {
      row.marks.push_back({.name = name, .clean = offset});
      if (other_marks.contains(name)) row.marks.back().corrupted = other_marks.at(name);
    }
    for (const Pattern& answer : correct_) row.correct.emplace_back(render(answer, chosen, other_marks));
    for (const Pattern& answer : incorrect_) row.incorrect.emplace_back(render(answer, chosen, other_marks));
    return row;
  }

 private:
  // Draws a word that is not yet chosen. Given a `length`, it prefers a word that has as many tokens as the
  // first word that was chosen from the same list.
  const Word* choose(const Variable& variable, const std::vector<const Word*>& chosen, Random& random,
                     const WordLength* length) const {
    const auto first = std::ranges::find(variables_, variable.words, &Variable::words) - variables_.begin();
    const auto tokens = [&](const Word* word) { return (*length)(word->begin()->second); };
    for (int tries = 0;; ++tries) {
      const Word* word = &(*variable.words)[random.below(variable.words->size())];
      const bool any_length = length == nullptr || first == std::ssize(chosen) || tries >= kTriesForLength;
      if (!std::ranges::contains(chosen, word) && (any_length || tokens(word) == tokens(chosen[first])))
        return word;
    }
  }

  static std::string render(const Pattern& pattern, const std::vector<const Word*>& chosen,
                            std::map<std::string, std::size_t>& marks) {
    std::string text;
    for (const Part& part : pattern) {
      text += part.literal;
      if (!part.mark.empty()) marks[part.mark] = text.size();
      if (part.variable >= 0) text += chosen[part.variable]->at(part.form);
    }
    return text;
  }

  Pattern parse(std::string_view text, const WordLists& lists) {
    Pattern pattern(1);
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (text[at] != '{' && text[at] != '}') {
        pattern.back().literal += text[at];
      } else if (at + 1 < text.size() && text[at + 1] == text[at]) {
        pattern.back().literal += text[at++];
      } else if (const auto end = text.find('}', at); end != std::string_view::npos && end > at + 1) {
        parse_placeholder(text.substr(at + 1, end - at - 1), lists, pattern.back());
        pattern.emplace_back();
        at = end;
      } else {
        throw InputError(
            std::format("a brace in {} opens no placeholder; write it twice to keep it", quote(text)));
      }
    }
    return pattern;
  }

  void parse_placeholder(std::string_view placeholder, const WordLists& lists, Part& part) {
    const auto cut_suffix = [&](char sign) {
      const std::size_t at = std::min(placeholder.find(sign), placeholder.size());
      std::string suffix(placeholder.substr(std::min(at + 1, placeholder.size())));
      placeholder = placeholder.substr(0, at);
      return suffix;
    };
    part.mark = cut_suffix('@');
    part.form = cut_suffix('.');
    if (placeholder.empty() && !part.mark.empty()) return;
    const std::string name(placeholder);
    part.variable =
        static_cast<int>(std::ranges::find(variables_, name, &Variable::name) - variables_.begin());
    if (part.variable == std::ssize(variables_)) add_variable(name, lists);
    const auto has_form = [&](const Word& word) { return word.contains(part.form); };
    if (!std::ranges::all_of(*variables_[part.variable].words, has_form)) {
      throw InputError(std::format("not every word for the placeholder {} has {}", quote(name),
                                   part.form.empty() ? "a plain form" : "the form " + quote(part.form)));
    }
  }

  void add_variable(const std::string& name, const WordLists& lists) {
    auto list = lists.find(name);
    if (list == lists.end()) list = lists.find(name.substr(0, name.find_last_not_of("0123456789") + 1));
    if (list == lists.end())
      throw InputError(std::format("`words` has no list for the placeholder {}", quote(name)));
    variables_.push_back({name, &list->second});
    if (std::ranges::count(variables_, &list->second, &Variable::words) > std::ssize(list->second))
      throw InputError(std::format("the list {} has fewer words than placeholders", quote(list->first)));
  }

  std::string group_;
  std::vector<Variable> variables_;  // The clean prompt's variables come first.
  std::size_t clean_variables_ = 0;
  Pattern clean_;
  Pattern corrupted_;
  std::vector<Pattern> correct_;
  std::vector<Pattern> incorrect_;
};

}  // namespace

Generator template_generator(const std::vector<Template>& templates, const WordLists& words) {
  const auto lists = std::make_shared<const WordLists>(words);  // The fillers point into these lists.
  std::vector<Filler> fillers;
  fillers.reserve(templates.size());
  for (const Template& source : templates) fillers.emplace_back(source, *lists, fillers.size());
  return [lists, fillers](std::size_t index, int attempt, const WordLength& length) {
    return fillers[index % fillers.size()].fill(index, attempt, length);
  };
}

}  // namespace circuitsweep
