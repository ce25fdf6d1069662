#include <map>
#include <set>

#include "base/text.h"
#include "data/draw.h"
#include "data/encoding.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;

class Alignment : public Encoding {
 protected:
  Alignment() { spec.misaligned = Misaligned::Align; }

  // The one row of a template whose words {a} and {b} are given.
  Pair fill(const std::string& clean, const std::string& corrupted, const std::string& a,
            const std::string& b) {
    const Generator generator = template_generator({{clean, corrupted, {" John"}, {" Mary"}}},
                                                   {{"a", {Word{{"", a}}}}, {"b", {Word{{"", b}}}}});
    spec.task = "template";
    const Dataset dataset{
        .spec = spec, .rows = {generator(0, 0, {})}, .main_rows = 1, .substitute = generator};
    return Encoder(model).encode(dataset).pairs.at(0).value();
  }

  // A task's first rows, under the task's own defaults.
  static Dataset first_rows(const std::string& task) {
    DatasetSpec defaults{.name = task, .task = task, .misaligned = default_misaligned(task)};
    set_needs(defaults, std::array{default_metric(task)});
    Dataset dataset = read_dataset(defaults);
    EXPECT_NO_THROW(draw_rows(dataset, Examples(), 0));
    dataset.rows.resize(100);
    return dataset;
  }
};

TEST_F(Alignment, KeepsUnequalPromptsAndChecksBoth) {
  const Pair pair = encode({"A gave it to", "B gave it to the store", {" John"}, {" Mary"}});
  EXPECT_EQ(spell(pair.clean), "<s>A gave it to");
  EXPECT_EQ(spell(pair.corrupted), "<s>B gave it to the store");
  EXPECT_THAT(error({Tokens{1}, Tokens(), {Tokens{1}}, {Tokens{2}}}), HasSubstr("a prompt is empty"));
  EXPECT_THAT(error({Tokens{1}, Tokens(129, 1), {Tokens{1}}, {Tokens{2}}}), HasSubstr("has 129 tokens"));
}

TEST_F(Alignment, ANameIsAWordsFirstTokenItsLastOrAll) {
  const auto prompt = [](const std::string& word) {
    return "When {" + word + "@first@last:last@all:all}{@next} went to";
  };
  const Pair pair = fill(prompt("a"), prompt("b"), "John South Korea", "South Africa");
  for (const auto& [name, clean, corrupted] :
       std::vector<std::array<std::string, 3>>{{"first", " John", " South"},
                                               {"last", " Korea", " Africa"},
                                               {"all", " John South Korea", " South Africa"},
                                               {"next", " went", " went"},
                                               {"end", " to", " to"}}) {
    EXPECT_EQ(spell(pair, name, Side::Clean), clean);
    EXPECT_EQ(spell(pair, name, Side::Corrupted), corrupted);
  }
  // The two first tokens are not partners, since " South" is a common run.
  EXPECT_THAT(std::set(std::from_range, std::views::keys(pair.spans)),
              ::testing::ElementsAre("all", "first"));
}

TEST_F(Alignment, ANameInOnePromptStandsForItsPartnersInTheOther) {
  const Pair pair = fill("When {a@who:all} went to", "When {b} went to", "South Korea", "John Mary John");
  EXPECT_EQ(spell(pair, "who", Side::Corrupted), " Mary John");
  EXPECT_EQ(spell(fill("{a} went", "{a} went {b}", "A", "to"), "end", Side::Corrupted), " to");
}

TEST_F(Alignment, AWordsLastTokenMayRunOnIntoTheNextText) {
  const Pair pair = fill("When {a@word:last}rea went", "When {b} went", "South Ko", "John");
  EXPECT_EQ(spell(pair, "word", Side::Clean), " Korea");
}

TEST_F(Alignment, WithoutItANameMustCoverTheSameTokens) {
  const auto shifted = [&] {
    return fill("When {a@who:all} {b} to", "When {b@who:all} {a} to", "South Korea", "Mary");
  };
  EXPECT_EQ(spell(shifted(), "who", Side::Corrupted), " Mary");
  spec.misaligned = Misaligned::Error;
  EXPECT_THAT(input_error(shifted), HasSubstr("`misaligned: align`"));
}

TEST_F(Alignment, RedrawsNoRowForItsLength) {
  Dataset dataset = first_rows("ioi");
  const EncodedDataset redrawn = Encoder(model).encode(dataset);
  EXPECT_GT(redrawn.substituted, 0);
  for (const auto& pair : redrawn.pairs) ASSERT_TRUE(pair->spans.empty());
  dataset.spec.misaligned = Misaligned::Align;
  const EncodedDataset kept = Encoder(model).encode(dataset);
  EXPECT_EQ(kept.substituted, 0);
  EXPECT_TRUE(kept.dropped.empty());
}

TEST_F(Alignment, TheTasksNameTheirWordsUnderAnyTokenizer) {
  const Dataset capitals = first_rows("capitals");
  const Dataset addition = first_rows("addition");
  const Dataset induction = first_rows("induction");
  for (const std::string family : {"gpt2", "smollm", "llama3", "gemma"}) {
    use(family);
    SCOPED_TRACE(family);
    std::map<std::string, std::string> capital_of;
    for (const auto& pair : Encoder(model).encode(capitals).pairs) {
      for (const Side side : {Side::Clean, Side::Corrupted}) {
        const std::string country = spell(*pair, "subject", side);
        ASSERT_TRUE(country.starts_with(spell(*pair, "subject-first", side)));
        ASSERT_TRUE(country.ends_with(spell(*pair, "subject-last", side)));
        ASSERT_EQ(named_span(*pair, "subject", side)->end(), named_span(*pair, "subject+1", side)->first);
        const std::string capital =
            spell((side == Side::Clean ? pair->answers.correct : pair->answers.incorrect).at(0));
        ASSERT_EQ(capital_of.try_emplace(country, capital).first->second, capital);
      }
    }
    EXPECT_EQ(capital_of[" Nigeria"], " Abuja");
    for (const auto& pair : Encoder(model).encode(addition).pairs) {
      const int sum =
          std::stoi(spell(*pair, "left", Side::Clean)) + std::stoi(spell(*pair, "right", Side::Clean));
      ASSERT_EQ(std::stoi(spell(pair->answers.empty() ? pair->correct : pair->answers.correct[0])), sum);
    }
    for (const auto& pair : Encoder(model).encode(induction).pairs) {
      const Tokens answer = pair->answers.empty() ? pair->correct : pair->answers.correct[0];
      ASSERT_TRUE(
          std::ranges::starts_with(std::span(pair->clean).subspan(pair->positions.at("copied")), answer));
    }
  }
}

}  // namespace
}  // namespace circuitsweep::testing
