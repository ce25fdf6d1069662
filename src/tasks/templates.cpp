#include "tasks/templates.h"

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>

#include "base/random.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "circuitsweep/named.h"

namespace circuitsweep {
namespace {

constexpr int kTriesForLength = 64;  // Draws of a word before any length is accepted.

constexpr auto kExtents =
    std::to_array<Named<Extent>>({{"first", Extent::First}, {"last", Extent::Last}, {"all", Extent::All}});

// Reads a mark's name and extent, as in "subject" or "subject:last".
Mark parse_mark(std::string_view text) {
  const std::size_t colon = text.find(':');
  Mark mark{.name = std::string(text.substr(0, colon))};
  if (colon == std::string_view::npos) return mark;
  const auto* extent = std::ranges::find(kExtents, text.substr(colon + 1), &Named<Extent>::name);
  if (extent == kExtents.end() || mark.name.empty()) {
    throw InputError(std::format("the position {} must be a name, or a name with `:first`, `:last` or `:all`",
                                 quote(text)));
  }
  mark.extent = extent->value;
  return mark;
}

// Literal text and the placeholder after it. "{name2.plural@S1}" has a variable, a form and one mark.
struct Part {
  std::string literal;
  int variable = -1;
  std::string form;
  std::vector<Mark> marks;  // They have no bytes yet.
};
using Pattern = std::vector<Part>;

// A filled pattern. Each mark's bytes in this text are in Mark::clean.
struct Rendered {
  std::string text;
  std::map<std::string, Mark> marks;
};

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
    const Rendered clean = render(clean_, chosen);
    const Rendered corrupted = render(corrupted_, chosen);
    Row row{.clean = clean.text, .corrupted = corrupted.text, .group = group_};
    for (const auto& [name, mark] : clean.marks) {
      row.marks.push_back(mark);
      if (corrupted.marks.contains(name)) row.marks.back().corrupted = corrupted.marks.at(name).clean;
    }
    for (const Pattern& answer : correct_) row.correct.emplace_back(render(answer, chosen).text);
    for (const Pattern& answer : incorrect_) row.incorrect.emplace_back(render(answer, chosen).text);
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

  static Rendered render(const Pattern& pattern, const std::vector<const Word*>& chosen) {
    Rendered rendered;
    std::string& text = rendered.text;
    for (const Part& part : pattern) {
      text += part.literal;
      const std::size_t begin = text.size();
      if (part.variable >= 0) text += chosen[part.variable]->at(part.form);
      for (const Mark& mark : part.marks)
        (rendered.marks[mark.name] = mark).clean = {.begin = begin, .end = text.size()};
    }
    return rendered;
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
    const std::string marks = cut_suffix('@');
    for (const auto mark : std::views::split(marks, '@')) add_mark(std::string_view(mark), part);
    part.form = cut_suffix('.');
    if (placeholder.empty() && !part.marks.empty()) {
      const auto names_next_token = [](const Mark& mark) { return mark.extent == Extent::First; };
      if (std::ranges::all_of(part.marks, names_next_token)) return;
      throw InputError(
          std::format("`:last` and `:all` need a word, and {} has none", quote("{@" + marks + "}")));
    }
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

  void add_mark(std::string_view text, Part& part) {
    if (text.empty()) return;
    const Mark& mark = part.marks.emplace_back(parse_mark(text));
    if (extents_.try_emplace(mark.name, mark.extent).first->second != mark.extent)
      throw InputError(
          std::format("the position {} must name the same part of a word each time", quote(mark.name)));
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
  std::map<std::string, Extent> extents_;  // by a mark's name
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
