#include "data/encoder.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "data/encoding.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(Encoding, APromptHasExactlyOneBos) {
  const Pair pair = encode(row());
  EXPECT_EQ(spell(pair.clean), "<s>A gave it to");
  EXPECT_EQ(spell(pair.correct), " John");
  EXPECT_TRUE(pair.has_bos);
  EXPECT_EQ(encode({"<s>A gave it to", "<s><s>B gave it to", {" John"}, {" Mary"}}), pair);
  spec.bos = false;
  EXPECT_EQ(spell(encode(row()).clean), "A gave it to");
  EXPECT_FALSE(encode(row()).has_bos);
}

TEST_F(Encoding, BosComesFromTheTokenizersConfigAndThenTheModels) {
  use("gpt2", "{}");
  EXPECT_THAT(error(row()), HasSubstr("bos: false"));
  model.config_bos = 7;
  EXPECT_EQ(encode(row()).clean[0], 7);
  use("gpt2", R"({"bos_token": null, "eos_token": {"content": "</s>"}})");
  EXPECT_EQ(encode(row()).clean[0], 7);
  model.config_bos.reset();
  EXPECT_EQ(encode(row()).clean[0], id("</s>"));
}

TEST_F(Encoding, PositionsFollowBosAndTheModelsPrompt) {
  Row marked = row();
  marked.positions = {{"verb", 1}};
  EXPECT_EQ(encode(marked).positions.at("verb"), 2);
  model.prompt = {"<s>When it went\n", "\nthe"};
  const Pair pair = encode(marked);
  EXPECT_EQ(spell(pair.corrupted), "<s>When it went\nB gave it to\nthe");
  EXPECT_EQ(pair.clean[pair.positions.at("verb")], id(" gave"));
  EXPECT_THAT(error({"<s>A to", "<s>B to", {" John"}, {" Mary"}}), HasSubstr("prompt.before"));
  marked.positions = {{"far", 99}};
  EXPECT_THAT(error(marked), HasSubstr("\"far\""));
}

TEST_F(Encoding, AnswersAreComparedWhereTheyPart) {
  for (const std::string family : {"gpt2", "gemma", "mistral-old"}) {
    use(family);
    const Pair pair = encode(row(" to", " South Korea", " South Africa"));
    EXPECT_THAT(spell(pair.clean), ::testing::EndsWith("A gave it to South"));
    EXPECT_THAT(spell(pair.corrupted), ::testing::EndsWith("B gave it to South"));
    EXPECT_EQ(spell(pair.correct), " Korea");
    EXPECT_EQ(spell(pair.incorrect), " Africa");
  }
  Row repeated = row();
  repeated.correct = {" John", " John went"};
  EXPECT_EQ(encode(repeated).correct.size(), 1);
}

TEST_F(Encoding, RefusesWhatWouldGiveAWrongNumber) {
  for (const auto& [bad, cause] : std::vector<std::pair<Row, std::string>>{
           {row(" to", "John", "Mary"), "write \" John\""},
           {row(" to ", "John", "Mary"), "ends in a space"},
           {row(" to "), "ends in a space"},
           {row(" to ", as_id(" John"), as_id(" Mary")), "ends in a space"},
           {row(" to John"), "its own answer"},
           {row(" to John", as_id(" John"), as_id(" Mary")), "its own answer"},
           {row(" 17", "32", "01"), "correct_idx"},
           {row(" to", " South", " South Africa"), "`logprob_diff`"},
           {row(" to", " John", " John"), "both correct and incorrect"},
           {{"A to", "B to", {" South Korea"}, {" South Africa", " Japan"}}, "no one token"},
           {row(" to", Tokens{600}, Tokens{3}), "outside the model's vocabulary"},
           {row(" to", as_id("J"), as_id("M")), "another model's"},
           {row(" to", as_id("x"), as_id(" Mary")), "another model's"},
           {row(std::string(200, '!')), "context is 128"},
           {{"A to", "A to", {" John"}, {" Mary"}}, "identical"},
           {{"A to", "B to", {" John"}, {}}, "no `incorrect`"},
           {{"", "", {" John"}, {" Mary"}}, "empty"},
           {{Tokens{1}, Tokens{2}, {" John"}, {" Mary"}}, "as ids"}}) {
    EXPECT_THAT(error(bad), AllOf(HasSubstr("pairs.json, row 1: "), HasSubstr(cause)));
  }
  EXPECT_EQ(spell(encode(row(" to", as_id("s"), as_id("y"))).correct), "s");
}

TEST_F(Encoding, AnAnswerWithoutItsSpaceNeedsTheJobToSayWhichIsMeant) {
  for (const char* ending : {" to", ".", ",", ":", ";", "?", "!", ")", "]", " \u05d0"})
    EXPECT_THAT(error(row(ending, "John", "Mary")), HasSubstr("`answer_space: add`")) << ending;
  for (const char* ending : {"\n", "(", "=", " \u4eac"})
    EXPECT_EQ(spell(encode(row(ending, "A", "B")).correct), "A");
  EXPECT_EQ(spell(encode(row(":", "1", "2")).correct), "1");
  Row of_mib = row(":", "A", "B");
  of_mib.answers_as_written = true;
  EXPECT_EQ(spell(encode(of_mib).correct), "A");
  of_mib.clean = "A gave it to";
  EXPECT_THAT(error(of_mib), HasSubstr("`answer_space: add`"));

  const Pair spaced = encode(row(":"));
  spec.add_answer_space = true;
  EXPECT_EQ(encode(row(":", "John", " Mary")), spaced);
  spec.add_answer_space = false;
  EXPECT_EQ(spell(encode(row(":", "A", "B")).correct), "A");
}

TEST_F(Encoding, KlIsNeverRefusedOverAnswers) {
  spec.needs_answers = false;
  for (const Row& unread :
       {row(" to", "South Korea", "South Africa"), row(" to", " John", " John"),
        row(" to", Tokens{600}, Tokens{3}), row(" to", " to", " Mary"), row(" to", as_id("J"), as_id("M"))})
    EXPECT_EQ(spell(encode(unread).clean), "<s>A gave it to");
}

TEST_F(Encoding, PositionsAreCheckedOnlyWhereTheyAreRead) {
  Dataset dataset{.spec = spec, .rows = {row()}, .main_rows = 1};
  const auto outcome = [&](const std::set<std::string>& used) {
    return input_error([&] { Encoder(model).encode(dataset, used); });
  };
  dataset.rows[0].positions = {{"verb", 1}};
  dataset.rows[0].labelled_tokens = 4;
  EXPECT_EQ(outcome({"verb"}), "no error");
  dataset.rows[0].labelled_tokens = 5;
  EXPECT_THAT(outcome({"verb"}), HasSubstr("the file labels 5 tokens, and the model makes 4"));
  EXPECT_EQ(outcome({}), "no error");
  dataset.rows[0].labelled_tokens.reset();
  dataset.rows[0].positions["end"] = 4;
  EXPECT_THAT(outcome({"verb"}), HasSubstr("\"end\" lies past"));
  EXPECT_EQ(outcome({}), "no error");
}

TEST_F(Encoding, InvalidRowsAreDroppedAndCountedByCause) {
  const std::vector<std::pair<Row, std::string_view>> kinds{
      {row(), ""},
      {row(" to", " John", " John"), row_cause::kInseparableAnswers},
      {row(":", "John", "Mary"), row_cause::kAnswerBoundary},
      {row(" to", Tokens{600}, as_id(" Mary")), row_cause::kUnknownToken},
      {{"A to", "A to", {" John"}, {" Mary"}}, row_cause::kIdenticalPrompts},
      {{"A to", "B to the", {" John"}, {" Mary"}}, row_cause::kMisaligned}};
  Random random(4);
  std::vector<Row> rows;
  std::vector<bool> good;
  std::map<std::string_view, std::size_t> expected;
  while (rows.size() < 60) {
    const auto& [drawn, cause] = kinds[random.below(kinds.size())];
    rows.push_back(drawn);
    good.push_back(cause.empty());
    if (!cause.empty()) ++expected[cause];
  }
  EXPECT_THAT(input_error([&] { encode_all({row(), kinds[1].first}); }), HasSubstr("`invalid: drop`"));
  EXPECT_THAT(input_error([&] { encode_all({row(), kinds[3].first}); }),
              ::testing::EndsWith("another model's?"));
  spec.drop_invalid = true;
  const EncodedDataset encoded = encode_all(rows);
  EXPECT_EQ(dropped_by_cause(encoded), expected);
  for (std::size_t i = 0; i < rows.size(); ++i) EXPECT_EQ(encoded.pairs[i].has_value(), good[i]);
  EXPECT_THAT(error(kinds[1].first), HasSubstr("both correct"));  // No row would be left.
  EXPECT_THAT(input_error([&] { encode_all({row(" to", as_id("J"), as_id(" Mary")), row()}); }),
              HasSubstr("another model's"));
}

TEST_F(Encoding, MisalignedPairsAreListedOrDropped) {
  const Row uneven{"A gave it to the", "B gave it to the store", {" John"}, {" Mary"}};
  const std::vector rows{row(" to the store and to"), uneven, uneven};
  EXPECT_THAT(input_error([&] { encode_all(rows); }),
              AllOf(HasSubstr("row 2: the clean prompt has 5 tokens and the corrupted one 6"),
                    HasSubstr("`misaligned: align`"), HasSubstr("row 3")));
  spec.misaligned = Misaligned::Drop;
  EXPECT_THAT(encode_all(rows).pairs, ElementsAre(::testing::Ne(std::nullopt), std::nullopt, std::nullopt));
}

TEST_F(Encoding, TokenIdsNeedNoTokenizerAndKlNoAnswers) {
  model.folder /= "empty";
  EXPECT_EQ(encode({Tokens{5, 6}, Tokens{5, 7}, {Tokens{1}}, {Tokens{2}}}), (Pair{{5, 6}, {5, 7}, {1}, {2}}));
  spec.needs_answers = false;
  EXPECT_EQ(encode({Tokens{5, 6}, Tokens{5, 7}}), (Pair{{5, 6}, {5, 7}}));
}

TEST_F(Encoding, YearsAreComparedAtTheDecadeWhereDigitsAreTokens) {
  use("smollm");
  const Pair pair = encode({.clean = "1732 to 17", .corrupted = "1701 to 17", .start_year = 32});
  EXPECT_EQ(spell(pair.clean), "<s>1732 to 17");
  EXPECT_EQ(spell(pair.correct), "456789");
  EXPECT_EQ(spell(pair.incorrect), "012");
  EXPECT_EQ(spell(encode({.clean = "1732 to 17", .corrupted = "1801 to 18", .start_year = 32}).corrupted),
            "<s>1801 to 18");
}

TEST_F(Encoding, IoiAlignsAndNamesItsPositionsUnderAnyTokenizer) {
  for (const auto& [family, corruption] : {std::pair("llama3", "abc"), std::pair("mistral", "swap")}) {
    use(family);
    Dataset dataset = read_dataset({.name = "ioi", .task = "ioi", .corruption = corruption});
    ASSERT_EQ(dataset.rows.size(), 8192);
    dataset.rows.resize(300);
    std::set<std::string> groups;
    std::set<Tokens> prompts;
    for (const auto& pair : Encoder(model).encode(dataset).pairs) {
      const auto word = [&](const Tokens& tokens, const std::string& name) {
        const std::string rest = spell({tokens.begin() + pair->positions.at(name), tokens.end()});
        return rest.substr(0, rest.find_first_of(" ,", 1));
      };
      const std::string object = word(pair->clean, "IO");
      const std::string subject = word(pair->clean, "S1");
      const std::string ending = spell(pair->clean).substr(spell(pair->clean).rfind(" to") + 3);
      ASSERT_TRUE(object.starts_with(ending + spell(pair->correct))) << spell(pair->clean);
      ASSERT_TRUE(subject.starts_with(ending + spell(pair->incorrect)));
      ASSERT_EQ(word(pair->clean, "S2"), subject);
      ASSERT_EQ(word(pair->corrupted, "S2") == object, corruption == std::string("swap"));
      ASSERT_EQ(spell({&pair->clean[pair->positions.at("S1")], &pair->clean[pair->positions.at("S1+1")]}),
                subject);
      ASSERT_EQ(pair->positions.at("IO") < pair->positions.at("S1"), pair->group.starts_with("ABBA"));
      ASSERT_EQ(pair->positions.at("end") + 1, pair->clean.size());
      groups.insert(pair->group);
      prompts.insert(pair->clean);
    }
    EXPECT_EQ(groups.size(), 28);
    EXPECT_EQ(prompts.size(), 300);
  }
}

TEST_F(Encoding, TheOtherTasksAlignUnderATinyVocabulary) {
  for (const std::string task : {"sva", "greater-than"}) {
    Dataset dataset = read_dataset({.name = task, .task = task});
    ASSERT_EQ(dataset.rows.size(), 8192);
    dataset.rows.resize(100);
    use("gemma");
    for (const auto& pair : Encoder(model).encode(dataset).pairs)
      ASSERT_EQ(pair->clean.size(), pair->corrupted.size());
  }
}

}  // namespace
}  // namespace circuitsweep::testing
