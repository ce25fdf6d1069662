#include "tasks/built_in.h"

#include <array>
#include <format>
#include <ranges>
#include <string>
#include <vector>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "tasks/templates.h"

namespace circuitsweep {
namespace {

constexpr std::string_view kNames =
    "Adam Alan Alex Alice Amy Andrew Anna Anne Anthony Arthur Ben Bill Bob Brian Bruce Carl Charles Chris "
    "Daniel David Edward Elizabeth Emily Emma Eric Frank Fred Gary George Grace Greg Harry Helen Henry Jack "
    "Jacob James Jane Jason Jeff Jim Joe John Joseph Julia Kate Kevin Laura Lisa Louis Luke Margaret Maria "
    "Mark Martin Mary Matt Michael Mike Nick Patrick Paul Peter Rachel Richard Robert Roger Ruth Ryan Sam "
    "Sarah Scott Simon Steve Susan Thomas Tim Tom Tony Walter";
constexpr std::string_view kPlaces =
    "airport bank beach bridge church farm garden hospital hotel kitchen lake library market museum office "
    "park restaurant river school station";
constexpr std::string_view kThings =
    "bag ball basket book bottle box camera card coin cup flower gift hat key lamp letter map pen ring "
    "ticket";

// {first} and {second} are the two people, and {subject} is the second mention of one of them.
constexpr std::array<std::string_view, 14> kIoiFrames{
    "When {first} and {second} got to the {place}, {subject} gave a {thing} to",
    "After {first} and {second} left the {place}, {subject} handed a {thing} to",
    "While {first} and {second} were at the {place}, {subject} passed a {thing} to",
    "Once {first} and {second} had found the {place}, {subject} offered a {thing} to",
    "Before {first} and {second} reached the {place}, {subject} showed a {thing} to",
    "As {first} and {second} walked past the {place}, {subject} gave the {thing} to",
    "Later, {first} and {second} stopped at the {place}. {subject} handed the {thing} to",
    "Today {first} and {second} visited the {place}, and {subject} brought a {thing} to",
    "Last week {first} and {second} met at the {place}. {subject} sold a {thing} to",
    "At the {place}, {first} and {second} sat down, and {subject} passed the {thing} to",
    "That day {first} and {second} drove to the {place}, where {subject} gave a {thing} to",
    "Since {first} and {second} were near the {place}, {subject} took the {thing} to",
    "In the end {first} and {second} left the {place}, and {subject} returned the {thing} to",
    "So {first} and {second} waited by the {place}, and {subject} threw the {thing} to"};

constexpr std::string_view kSpans =
    "agreement alliance attack battle campaign ceremony conflict construction contract crisis debate decline "
    "dispute empire experiment expansion friendship growth investigation journey kingdom marriage mission "
    "movement occupation partnership peace project reform reign relationship revolution search settlement "
    "siege strike struggle tradition trial war";

// Nouns whose plural adds an s.
constexpr std::string_view kPeople =
    "actor agent artist author boy brother customer doctor driver farmer friend girl guard guest "
    "judge king lawyer leader manager officer owner parent player sister soldier student teacher worker "
    "writer";
constexpr std::array<std::string_view, 6> kLinks{"near", "behind",  "beside",
                                                 "with", "next to", "in front of"};
constexpr std::string_view kAdjectives =
    "angry brave busy calm famous friendly happy local new nice old poor proud quiet rich serious smart tall "
    "tired young";

std::vector<std::string> split_words(std::string_view list) {
  return list | std::views::split(' ') | std::ranges::to<std::vector<std::string>>();
}

std::vector<Word> word_list(std::string_view list) {
  std::vector<Word> words;
  for (const std::string& word : split_words(list)) words.push_back({{"", word}, {"plural", word + "s"}});
  return words;
}

// The placeholders for the three names of a prompt.
struct IoiNames {
  std::string_view object = "name1";
  std::string_view subject = "name2";
  std::string_view repeat = "name2";  // The subject's second mention.
};

// `order` is ABBA if the indirect object comes first, and BABA if the subject does.
std::string ioi_prompt(std::string_view frame, std::string_view order, const IoiNames& names) {
  const std::string object = std::format("{{{}@IO}}", names.object);
  const std::string subject = std::format("{{{}@S1}}{{@S1+1}}", names.subject);
  std::string prompt = replace_all(frame, "{first}", order == "ABBA" ? object : subject);
  prompt = replace_all(prompt, "{second}", order == "ABBA" ? subject : object);
  return replace_all(prompt, "{subject}", std::format("{{{}@S2}}", names.repeat));
}

// Two numbers of two digits whose sum has two digits too.
struct Addends {
  int left = 0;
  int right = 0;

  int sum() const { return left + right; }
};

Addends draw_addends(Random& random) {
  const auto number = [&] { return 10 + static_cast<int>(random.below(80)); };
  for (;;) {
    const Addends drawn{.left = number(), .right = number()};
    if (drawn.sum() < 100) return drawn;
  }
}

// The placeholders of an induction prompt's two cues, which have three words each.
constexpr std::string_view kAskedCue = "{word1} {word2} {word3}";
constexpr std::string_view kOtherCue = "{word4} {word5} {word6}";
constexpr std::array<std::string_view, 3> kInductionFrames{
    "Words: {word9} {first} {second} {word10} {word11}", "Words: {word9} {first} {word10} {second} {word11}",
    "Words: {word9} {first} {word10} {word11} {second}"};

// The cues stand before the correct answer and the incorrect one. `cue` and `other-cue` name their last
// words.
std::string induction_prompt(std::string_view frame, bool correct_first, std::string_view before_correct,
                             std::string_view before_incorrect) {
  const auto unclosed = [](std::string_view cue) { return cue.substr(0, cue.size() - 1); };
  const std::string correct = std::format("{}@cue}} {{word7@copied}}", unclosed(before_correct));
  const std::string incorrect =
      std::format("{}@other-cue}} {{word8@other-copied}}", unclosed(before_incorrect));
  const std::string list = replace_all(replace_all(frame, "{first}", correct_first ? correct : incorrect),
                                       "{second}", correct_first ? incorrect : correct);
  return std::format("{}\nWords: {}", list, kAskedCue);
}

}  // namespace

Generator ioi_task(std::string_view corruption) {
  if (corruption != "abc" && corruption != "swap")
    throw InputError(std::format("`corruption` is {}, and must be abc or swap", quote(corruption)));
  const IoiNames corrupted = corruption == "abc"
                                 ? IoiNames{.object = "name3", .subject = "name4", .repeat = "name5"}
                                 : IoiNames{.repeat = "name1"};
  std::vector<Template> templates;
  for (const auto [number, frame] : std::views::enumerate(kIoiFrames)) {
    for (const std::string_view order : {"ABBA", "BABA"}) {
      templates.push_back({.clean = ioi_prompt(frame, order, {}),
                           .corrupted = ioi_prompt(frame, order, corrupted),
                           .correct = {" {name1}"},
                           .incorrect = {" {name2}"},
                           .group = std::format("{}{}", order, number)});
    }
  }
  return template_generator(
      templates, {{"name", word_list(kNames)}, {"place", word_list(kPlaces)}, {"thing", word_list(kThings)}});
}

Generator greater_than_task() {
  return [spans = split_words(kSpans)](std::size_t index, int attempt, const WordLength&) {
    Random random = row_stream(index, attempt);
    const std::string& span = spans[random.below(spans.size())];
    const std::size_t century = 11 + random.below(7);
    // The year is from 11 to 88, so that there are years on both sides even if a token holds only the decade.
    const int year = 11 + static_cast<int>(random.below(78));
    const auto prompt = [&](int start) {
      return std::format("The {0} lasted from the year {1}{2:02} to the year {1}", span, century, start);
    };
    const std::size_t start = prompt(year).find_first_of("0123456789");
    const Bytes digits{.begin = start, .end = start + 4};
    return Row{.clean = prompt(year),
               .corrupted = prompt(1),
               .start_year = year,
               .marks = {{.name = "year", .clean = digits, .corrupted = digits}}};
  };
}

Generator sva_task() {
  std::vector<Word> people = word_list(kPeople);
  // These nouns keep their length in tokens even if a tokenizer splits off every plural s.
  people.push_back({{"", "person"}, {"plural", "people"}});
  people.push_back({{"", "wife"}, {"plural", "wives"}});
  people.push_back({{"", "man"}, {"plural", "men"}});
  people.push_back({{"", "woman"}, {"plural", "women"}});
  std::vector<Template> templates;
  for (const std::string_view link : kLinks) {
    for (const bool many : {false, true}) {
      for (const bool many_others : {false, true}) {
        const auto prompt = [&](bool many_subjects) {
          return std::format("The {{person1{}@subject}} {} the {{adjective}} {{person2{}@attractor}}",
                             many_subjects ? ".plural" : "", link, many_others ? ".plural" : "");
        };
        templates.push_back({.clean = prompt(many),
                             .corrupted = prompt(!many),
                             .correct = {many ? " are" : " is"},
                             .incorrect = {many ? " is" : " are"},
                             .group = std::string(link)});  // It has both numbers, so its mean has neither.
      }
    }
  }
  return template_generator(templates, {{"person", people}, {"adjective", word_list(kAdjectives)}});
}

Generator addition_task() {
  return [](std::size_t index, int attempt, const WordLength&) {
    Random random = row_stream(index, attempt);
    const Addends clean = draw_addends(random);
    // A tokenizer that splits numbers into digits then parts the two sums at their first digit.
    Addends other = draw_addends(random);
    while (other.sum() / 10 == clean.sum() / 10 || other.left == clean.left || other.right == clean.right)
      other = draw_addends(random);
    const auto prompt = [](Addends addends) {
      return std::format("Add the numbers: {} + {} =", addends.left, addends.right);
    };
    const std::string text = prompt(clean);
    const auto mark = [](const char* name, std::size_t begin, std::size_t size) {
      const Bytes bytes{.begin = begin, .end = begin + size};
      return Mark{.name = name, .extent = Extent::All, .clean = bytes, .corrupted = bytes};
    };
    const std::size_t plus = text.find('+');
    return Row{.clean = text,
               .corrupted = prompt(other),
               .correct = {std::format(" {}", clean.sum())},
               .incorrect = {std::format(" {}", other.sum())},
               .marks = {mark("left", plus - 3, 2), mark("plus", plus, 1), mark("right", plus + 2, 2)}};
  };
}

Generator induction_task() {
  std::vector<Template> templates;
  for (const std::string_view frame : kInductionFrames) {
    for (const bool correct_first : {true, false}) {
      templates.push_back({.clean = induction_prompt(frame, correct_first, kAskedCue, kOtherCue),
                           .corrupted = induction_prompt(frame, correct_first, kOtherCue, kAskedCue),
                           .correct = {" {word7}"},
                           .incorrect = {" {word8}"}});
    }
  }
  // None of these words starts another, so one token tells any two apart under every tokenizer.
  return template_generator(templates, {{"word", word_list(std::format("{} {}", kPlaces, kThings))}});
}

}  // namespace circuitsweep
