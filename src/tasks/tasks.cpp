#include "tasks/tasks.h"

#include <array>
#include <format>
#include <sstream>
#include <string>
#include <vector>

#include "base/text.h"
#include "circuitsweep/error.h"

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

// "{first} and {second}" are the two people, and {subject} is one of them again.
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
  std::istringstream stream{std::string(list)};
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

std::vector<Word> word_list(std::string_view list) {
  std::vector<Word> words;
  for (const std::string& word : split_words(list)) words.push_back({{"", word}, {"plural", word + "s"}});
  return words;
}

// The slots name the indirect object, the subject's first mention and its second.
std::string ioi_prompt(std::string_view frame, bool object_first,
                       const std::array<std::string_view, 3>& slots) {
  const std::string object = std::format("{{{}@IO}}", slots[0]);
  const std::string subject = std::format("{{{}@S1}}{{@S1+1}}", slots[1]);
  std::string prompt = replace_all(frame, "{first}", object_first ? object : subject);
  prompt = replace_all(prompt, "{second}", object_first ? subject : object);
  return replace_all(prompt, "{subject}", std::format("{{{}@S2}}", slots[2]));
}

}  // namespace

Generator ioi_task(std::string_view corruption) {
  if (corruption != "abc" && corruption != "swap")
    throw InputError(std::format("`corruption` is {}, and must be abc or swap", quote(corruption)));
  using Slots = std::array<std::string_view, 3>;
  const Slots corrupted =
      corruption == "abc" ? Slots{"name3", "name4", "name5"} : Slots{"name1", "name2", "name1"};
  std::vector<Template> templates;
  for (std::size_t i = 0; i < kIoiFrames.size(); ++i) {
    for (const bool object_first : {true, false}) {
      templates.push_back({.clean = ioi_prompt(kIoiFrames[i], object_first, {"name1", "name2", "name2"}),
                           .corrupted = ioi_prompt(kIoiFrames[i], object_first, corrupted),
                           .correct = {" {name1}"},
                           .incorrect = {" {name2}"},
                           .group = std::format("{}{}", object_first ? "ABBA" : "BABA", i)});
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
    // From 11 to 88, so that there are years on both sides even where a token holds only the decade.
    const int year = 11 + static_cast<int>(random.below(78));
    const auto prompt = [&](int start) {
      return std::format("The {0} lasted from the year {1}{2:02} to the year {1}", span, century, start);
    };
    const std::size_t start = prompt(year).find_first_of("0123456789");
    return Row{
        .clean = prompt(year), .corrupted = prompt(1), .start_year = year, .marks = {{"year", start, start}}};
  };
}

Generator sva_task() {
  std::vector<Word> people = word_list(kPeople);
  // These can keep their length where a tokenizer splits off every plural s.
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
                             .group = std::string(link)});  // both numbers, so that a mean has neither
      }
    }
  }
  return template_generator(templates, {{"person", people}, {"adjective", word_list(kAdjectives)}});
}

}  // namespace circuitsweep
