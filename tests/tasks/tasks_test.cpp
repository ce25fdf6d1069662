#include <gmock/gmock.h>

#include <algorithm>
#include <format>

#include "data/read_bytes.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;

TEST(Tasks, MmluRotatesTheLabelsAfterTheShots) {
  for (const auto& [name, bytes] :
       Cases{{"a.csv", "One?,a,b,c,d,A\nTwo?,e,f,g,h,D\n"},
             {"a.json", R"([{"question": "One?", "choices": ["a", "b", "c", "d"], "answer": 0},
                            {"question": "Two?", "choices": ["e", "f", "g", "h"], "answer": 3}])"}}) {
    const Row row = read_bytes(name, bytes, {.task = "mmlu", .shots = 1}).rows.at(0);
    const std::string shot = "One?\nA. a\nB. b\nC. c\nD. d\nAnswer: A\n\n";
    EXPECT_EQ(row.clean, Prompt(shot + "Two?\nA. e\nB. f\nC. g\nD. h\nAnswer:"));
    EXPECT_EQ(row.corrupted, Prompt(shot + "Two?\nC. e\nD. f\nA. g\nB. h\nAnswer:"));
    EXPECT_EQ(row.correct, Answers{" D"});
    EXPECT_EQ(row.incorrect, Answers{" B"});
  }
  const std::string labelled =
      R"([{"question": "?", "choices": {"label": ["A"], "text": ["a"]}, "answer": 0}])";
  EXPECT_THAT(input_error([&] { read_bytes("a.json", labelled, {.task = "mmlu"}); }),
              HasSubstr("must be a list"));
}

TEST(Tasks, TemplatesGiveEachDistinctPromptOnce) {
  DatasetSpec spec{
      .task = "template",
      .templates = {{"{{{land1.name}}}:", "{{{land2.name}}}:", {" {land1.city}"}, {" {land2.city}"}}},
      .words = {{"land", {{{"name", "Peru"}, {"city", "Lima"}}, {{"name", "Mali"}, {"city", "Bamako"}}}}}};
  Dataset dataset = read_dataset(spec);
  ASSERT_EQ(dataset.rows.size(), 2);
  std::ranges::sort(dataset.rows, {}, &Row::clean);
  EXPECT_EQ(dataset.rows[1].clean, Prompt("{Peru}:"));
  EXPECT_EQ(dataset.rows[1].corrupted, Prompt("{Mali}:"));
  EXPECT_EQ(dataset.rows[1].correct, Answers{" Lima"});
  EXPECT_EQ(dataset.rows[1].incorrect, Answers{" Bamako"});
  for (const auto& [pattern, cause] : Cases{{"{sea}", "no list for the placeholder"},
                                            {"{land1.size}", "\"size\""},
                                            {"{land3.name}", "fewer words"},
                                            {"{land1.name@a:lats}", "`:last`"},
                                            {"{@a:last}", "need a word"},
                                            {"{land1.name@a}{land2.name@a:all}", "same part"},
                                            {"{land1", "brace"}}) {
    spec.templates[0].clean = pattern;
    EXPECT_THAT(input_error([&] { read_dataset(spec); }), HasSubstr(cause));
  }
}

TEST(Tasks, AdditionHasEverySumOfTwoDigitsOnce) {
  const Dataset dataset = read_dataset({.task = "addition"});
  EXPECT_EQ(dataset.rows.size(), 80 * 81 / 2);
  const auto sum = [](const Prompt& prompt) {
    const auto& text = std::get<std::string>(prompt);
    return std::stoi(text.substr(text.find(':') + 1)) + std::stoi(text.substr(text.find('+') + 1));
  };
  for (const Row& row : dataset.rows) {
    ASSERT_EQ(row.correct, Answers{std::format(" {}", sum(row.clean))});
    ASSERT_EQ(row.incorrect, Answers{std::format(" {}", sum(row.corrupted))});
    ASSERT_NE(sum(row.clean) / 10, sum(row.corrupted) / 10);
  }
}

TEST(Tasks, EachInductionPromptIsAnsweredByWhatFollowedItsCue) {
  const auto after_cue = [](const Prompt& prompt) {
    const auto& text = std::get<std::string>(prompt);
    const std::string cue = text.substr(text.rfind(':') + 1);
    const std::size_t next = text.find(cue + ' ') + cue.size();
    return Answers{text.substr(next, text.find_first_of(" \n", next + 1) - next)};
  };
  const Dataset dataset = read_dataset({.task = "induction"});
  ASSERT_EQ(dataset.rows.size(), kGeneratedRows);
  for (const Row& row : dataset.rows) {
    ASSERT_EQ(row.correct, after_cue(row.clean));
    ASSERT_EQ(row.incorrect, after_cue(row.corrupted));
  }
}

TEST(Tasks, RefuseOptionsThatDoNotApply) {
  EXPECT_THAT(input_error([] { read_dataset({.task = "io"}); }), HasSubstr("did you mean `ioi`"));
  EXPECT_THAT(input_error([] { read_dataset({.task = "sva", .corruption = "abc"}); }),
              HasSubstr("`corruption`"));
  EXPECT_THAT(input_error([] { read_dataset({.task = "ioi", .corruption = "x"}); }),
              HasSubstr("abc or swap"));
  EXPECT_THAT(input_error([] { read_dataset({.task = "mmlu"}); }), HasSubstr("`path`"));
}

}  // namespace
}  // namespace circuitsweep::testing
