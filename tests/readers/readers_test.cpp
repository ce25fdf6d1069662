#include <gmock/gmock.h>

#include "base/files.h"
#include "base/random.h"
#include "base/text.h"
#include "data/read_bytes.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const DatasetSpec kOnlyKl{.needs_answers = false};

TEST(Reading, FilesAsPeopleSaveThemGiveTheSameRow) {
  const std::string object =
      R"({"clean": " a,\n\"b\"", "corrupted": " c", "correct": " é", "incorrect": [" e"]})";
  const std::string cell = "\" a,\n\"\"b\"\"\"";
  const std::string csv = "clean,corrupted,correct,incorrect\n" + cell + ", c, é, e";
  for (const auto& [name, bytes] :
       Cases{{"a.csv", csv},
             {"a.CSV", "\xEF\xBB\xBF" + replace_all(csv + "\n", "\n", "\r\n")},
             {"a.csv", "My \"pairs\",,,\n\n" + csv + "\n,,,\n  \n\n"},
             {"a.csv", "sep=;\n Clean ;CORRUPTED;Correct;incorrect\n\n" + cell + "; c; é; e;\n"},
             {"a.csv", ",clean,corrupted,correct,incorrect\n7," + cell + ", c, é,[' e']\n"},
             {"a.tsv", "prompt\tcorrupted prompt\tanswer\tcorrupted_answer\n" + cell + "\t c\t é\t e\n"},
             {"a.jsonl", "\xEF\xBB\xBF\r\n" + object + "\r\n\r\n"},
             {"a.jsonl", "[\n" + object + "\n]"},
             {"a.json", "[" + object + "]"}}) {
    const Dataset dataset = read_bytes(name, bytes);
    ASSERT_EQ(dataset.rows.size(), 1) << bytes;
    const Row& row = dataset.rows[0];
    EXPECT_EQ(row.clean, Prompt(" a,\n\"b\"")) << bytes;
    EXPECT_EQ(row.corrupted, Prompt(" c")) << bytes;
    EXPECT_EQ(row.correct, Answers{" é"}) << bytes;
    EXPECT_EQ(row.incorrect, Answers{" e"}) << bytes;
  }
}

TEST(Reading, AnyTextSurvivesCsvQuoting) {
  Random random(2);
  std::string csv = "clean,corrupted\n";
  std::vector<std::string> texts(200, "x");
  for (std::string& text : texts) {
    for (std::size_t i = random.below(3000); i > 0; --i)
      text += std::string_view("ab ,;\t\"\n")[random.below(8)];
    csv += "y,\"" + replace_all(text, "\"", "\"\"") + "\"\r\n";
  }
  const Dataset dataset = read_bytes("a.csv", csv, kOnlyKl);
  ASSERT_EQ(dataset.rows.size(), texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) ASSERT_EQ(dataset.rows[i].corrupted, Prompt(texts[i]));
}

TEST(Reading, BadFilesAreRefusedWithPlaceAndCause) {
  for (const auto& [bytes, cause] : Cases{
           {"clean,corrupted\n\"a\nb\",c\n\nd,e,f\n", "a.csv, line 5: 3 cells for 2 columns"},
           {"clean,corrupted\na,\"b\nc,d\n", "line 2: quotes"},
           {"clean\tcorrupted\n\"Hi\" he said\tb\n", "line 2: quotes"},
           {"clean, corrupted\na, b\n", "a space follows every delimiter"},
           {"clean,corrupted\na,caf\xE9\n", "line 2 is not UTF-8"},
           {"clean,Clean,corrupted\na,b,c\n", "two columns"},
           {"clean,corupted\na,b\n", "no \"corrupted\""},
           {"clean,corrupted,correct_idx\na,b,1.5\n", "whole numbers"},
           {"clean,corrupted,correct,incorrect\na, b, c, d\n", "only one of the prompts starts with a space"},
           {"clean,corrupted,correct_idx,incorrect_idx\na, b,1,2\n",
            "only one of the prompts starts with a space"},
           {"n,clean,corrupted\n0, \"a\", \"b\"\n", "a space follows every delimiter"},
           {"a,b, c, d\nclean,corrupted,correct,incorrect,group\ne,f, g, h\n", "line 1 looks like a row"},
           {"clean,corrupted,correct_idx,incorrect_idx\n\"[1, 2]\",[1 3],4,5\n", "lists of token ids"},
           {"clean,corrupted,correct,incorrect\na,b,\"(' c',)\", d\n", "write a list as"},
           {"clean,corrupted,correct,incorrect\na,b, c,[np.str_(' d')]\n", "write a list as"},
           {"n,clean,corrupted,correct_idx,incorrect_idx\n0, a, b, 1, 2\n",
            "a space follows every delimiter"},
           {"a,b, c, d\nclean,corrupted,correct,incorrect\ne,f, g, h\n", "line 1 looks like a row"},
           {"Title\n\"a\nb\",c\nclean,corrupted\ne,f\n", "line 2 looks like a row"},
           {"clean,corrupted\na<predict> b</predict>,c\n", "`clean` has a <predict> tag"},
           {"clean,corrupted\ra,b\r\rc,caf\xE9\r", "line 4 is not UTF-8"},
           {"clean,corrupted\n", "no rows"},
           {"x,y\na,b\n", "no header"}}) {
    EXPECT_THAT(input_error([&csv = bytes] { read_bytes("a.csv", csv); }), HasSubstr(cause));
  }
  EXPECT_THAT(input_error([] { read_bytes("a.parquet", "PAR1 not really"); }), HasSubstr("a.parquet"));
  EXPECT_THAT(input_error([] { read_bytes("a.json", std::string(100, '[')); }), HasSubstr("nested"));
  EXPECT_THAT(input_error([] { read_bytes("a.csv", "", {.columns = {{"corupted", "x"}}}); }),
              HasSubstr("did you mean `corrupted`"));
}

TEST(Reading, TextThatOnlyResemblesAMistakeIsRead) {
  const Dataset dataset =
      read_bytes("a.csv", "Pairs, version 2, 2024\nclean,corrupted,correct,incorrect\n[1 2],[1 3],(',(a)\n");
  EXPECT_EQ(dataset.rows.at(0).clean, Prompt("[1 2]"));
  EXPECT_EQ(dataset.rows.at(0).correct, Answers{"('"});
  EXPECT_EQ(dataset.rows.at(0).incorrect, Answers{"(a)"});
}

TEST(Reading, LinesAreCountedWhateverEndsThem) {
  Random random(3);
  for (const std::string ending : {"\n", "\r\n", "\r"}) {
    std::string csv = std::format("Title{0}clean,corrupted{0}", ending);
    std::vector<std::int64_t> lines;
    for (std::int64_t line = 3; lines.size() < 50; ++line) {
      const std::size_t kind = random.below(3);  // a blank line, a row, or a row of two lines
      if (kind > 0) lines.push_back(line);
      if (kind == 1) csv += "a,b";
      if (kind == 2) csv += "a,\"b" + ending + "c\"";
      line += kind == 2 ? 1 : 0;
      csv += ending;
    }
    const Dataset dataset = read_bytes("a.csv", csv, kOnlyKl);
    EXPECT_EQ(dataset.rows | std::views::transform(&Row::line) | std::ranges::to<std::vector>(), lines);
  }
}

TEST(Reading, AnotherLayoutIsToldItsColumnsAndWhatToWrite) {
  const auto error = [](const char* name, const char* bytes) {
    return input_error([&] { read_bytes(name, bytes); });
  };
  EXPECT_THAT(error("a.csv", "clean,corrupted,good_idx,bad_idx\na,b,1,2\nc,d,3,4"),
              AllOf(HasSubstr(R"("bad_idx", "clean", "corrupted", "good_idx")"),
                    HasSubstr("columns: {correct_idx: NAME"), HasSubstr("line 3: the same")));
  EXPECT_THAT(error("a.csv", "clean,corrupted,correct_idx\n1734 to 17,1701 to 17,34"),
              HasSubstr("columns: {label: NAME}"));
  EXPECT_THAT(error("a.csv", "base;source\na;b"),
              AllOf(HasSubstr(R"("base", "source")"), HasSubstr("columns: {clean: NAME")));
  EXPECT_THAT(error("a.json", R"([{"prompt": "a", "other": {"prompt": "b"}}])"),
              AllOf(HasSubstr(R"("other.prompt")"), HasSubstr("columns: {corrupted: NAME}")));
  for (const char* by_columns :
       {R"({"clean": {"0": "a"}, "corrupted": {"0": "b"}})", R"({"clean": ["a"], "corrupted": ["b"]})"})
    EXPECT_THAT(error("a.json", by_columns), HasSubstr(R"(orient="records")"));
}

TEST(Reading, WhatIsNotReadRefusesNoRow) {
  EXPECT_EQ(
      read_bytes("a.csv", "clean,corrupted,note,Note,correct_idx\na,b,c,d,x", kOnlyKl).rows.at(0).correct,
      Answers{});
  const Row row =
      read_bytes("a.jsonl", R"({"clean": "a", "corrupted": "b", "correct": " c", "incorrect": " d", )"
                            R"("loss": NaN, "positions": [1]})")
          .rows.at(0);
  EXPECT_EQ(row.correct, Answers{" c"});
  EXPECT_THAT(row.positions_fault, HasSubstr("must map names"));
}

TEST(Reading, ABadRowThatIsDroppedKeepsItsPlace) {
  const Dataset dataset = read_bytes(
      "a.csv", "clean,corrupted,correct_idx,incorrect_idx\na,b,1,x\na,b,1,\nc,d,1,2", {.drop_invalid = true});
  ASSERT_EQ(dataset.rows.size(), 3);
  EXPECT_EQ(dataset.rows[0].fault->cause, row_cause::kMalformed);
  EXPECT_EQ(dataset.rows[1].fault->cause, row_cause::kMissingAnswer);
  EXPECT_EQ(dataset.rows[2].record, 2);
  EXPECT_FALSE(dataset.rows[2].fault);
  EXPECT_THAT(input_error([] { read_bytes("a.csv", "clean,corrupted\na,b", {.drop_invalid = true}); }),
              HasSubstr("1 bad row"));
}

TEST(Reading, EveryParquetTypeHasAValue) {
  DatasetSpec spec{.path = source_path("tests/readers/fixtures/types.parquet")};
  const Row row = read_dataset(spec).rows.at(0);
  EXPECT_EQ(row.corrupted, Prompt("b"));
  EXPECT_THAT(row.correct, ElementsAre(Answer(Tokens{3}), Answer(Tokens{4})));
  EXPECT_THAT(row.incorrect, ElementsAre(Answer(Tokens{7})));
  EXPECT_EQ(row.positions.at("verb"), 2);
  for (const auto& [column, text] : Cases{{"flag", "false"},
                                          {"date", "2024-02-29"},
                                          {"time", "01:02:03.000"},
                                          {"moment", "1970-01-02 00:00:00.000"},
                                          {"zoned", "1970-01-02 00:00:00.000Z"},
                                          {"duration", "90"},
                                          {"decimal", "1.50"},
                                          {"half", "1.5"},
                                          {"infinity", "inf"},
                                          {"nan", ""},
                                          {"null", ""},
                                          {"bytes", "xy"},
                                          {"uuid", "0123456789abcdef"},
                                          {"nested.flags", "[true]"}}) {
    spec.columns = {{"group", column}};
    EXPECT_EQ(read_dataset(spec).rows.at(0).group, text) << column;
  }
}

TEST(Reading, ListsBadRowsUpToALimit) {
  std::string lines = "{\"clean\": \"a\", \"corrupted\": \"b\", \"correct\": 7}\n{\"clean\":\n";
  for (int i = 0; i < 28; ++i) lines += "[]\n";
  EXPECT_THAT(input_error([&] { read_bytes("a.jsonl", lines); }),
              AllOf(HasSubstr("30 bad rows"), HasSubstr("line 1: `correct` holds 7"), HasSubstr("line 20: "),
                    HasSubstr("and 10 more")));
}

TEST(Reading, TakesOtherToolsLayouts) {
  const Row ids =
      read_bytes("a.csv", "clean,corrupted,correct_idx,incorrect_idx\na,b,7.0,\"[1, 2]\"").rows.at(0);
  EXPECT_THAT(ids.correct, ElementsAre(Answer(Tokens{7})));
  EXPECT_THAT(ids.incorrect, ElementsAre(Answer(Tokens{1}), Answer(Tokens{2})));

  const Row automatic = read_bytes("a.json", R"({"word_idxs": {"IO": 2}, "prompts": [
    {"clean": "a", "corrupt": "b", "answers": [" c"], "wrong_answers": [" d"]}]})")
                            .rows.at(0);
  EXPECT_EQ(automatic.incorrect, Answers{" d"});
  EXPECT_EQ(automatic.positions.at("IO"), 2);

  const Dataset mib = read_bytes(
      "a.jsonl",
      R"({"prompt": "a", "choices": {"label": ["A", "B"]}, "answerKey": 1, "symbol_counterfactual": )"
      R"({"prompt": "b", "choices": {"label": ["1", "2"]}, "answerKey": 1}})"
      "\n"
      R"({"prompt": "2+2=", "label": 4, "random_counterfactual": {"prompt": "2+3=", "label": "5"}})");
  EXPECT_EQ(mib.rows.at(0).correct, Answers{"B"});
  EXPECT_EQ(mib.rows.at(0).incorrect, Answers{"2"});
  EXPECT_TRUE(mib.rows.at(0).answers_as_written);
  EXPECT_FALSE(mib.rows.at(1).answers_as_written);
  EXPECT_EQ(mib.rows.at(1).correct, Answers{"4"});
  EXPECT_EQ(mib.rows.at(1).incorrect, Answers{"5"});

  EXPECT_EQ(
      read_bytes("a.csv", "clean,corrupted,label\nfrom 1305 to 13,from 1301 to 13,5").rows.at(0).start_year,
      5);
}

TEST(Reading, AListOfIdsWithinTheListIsOneAnswer) {
  for (const auto& [name, bytes] :
       Cases{{"a.csv", "clean,corrupted,correct_idx,incorrect_idx\na,b,\"[[4, 9], [7]]\",\"[4, 9]\""},
             {"a.jsonl",
              R"({"clean": "a", "corrupted": "b", "correct_idx": [[4, 9], 7], "incorrect_idx": [4, 9]})"},
             {"a.parquet", read_file(source_path("tests/readers/fixtures/answers.parquet"), 1 << 20)}}) {
    const Row row = read_bytes(name, bytes).rows.at(0);
    EXPECT_THAT(row.correct, ElementsAre(Answer(Tokens{4, 9}), Answer(Tokens{7}))) << name;
    EXPECT_THAT(row.incorrect, ElementsAre(Answer(Tokens{4}), Answer(Tokens{9}))) << name;
  }
  EXPECT_THAT(input_error([] { read_bytes("a.csv", "clean,corrupted,correct_idx\na,b,[[[4]]]"); }),
              HasSubstr("whole numbers"));
}

TEST(Reading, SomeMetricsNeedNoIncorrectAnswer) {
  const std::string csv = "clean,corrupted,correct\na,b, c";
  EXPECT_EQ(read_bytes("a.csv", csv, {.needs_incorrect = false}).rows.at(0).correct, Answers{" c"});
  EXPECT_THAT(input_error([&] { read_bytes("a.csv", csv); }), HasSubstr("but kl, logprob and top1"));
  EXPECT_THAT(input_error([] { read_bytes("a.csv", "clean,corrupted\na,b", {.needs_incorrect = false}); }),
              HasSubstr("no `correct`"));
}

TEST(Reading, TakesNestedParquetWithAndWithoutAMapping) {
  DatasetSpec spec{.path = source_path("tests/readers/fixtures/mib.parquet")};
  const Dataset dataset = read_dataset(spec);
  EXPECT_EQ(dataset.rows.at(0).group, "x");
  EXPECT_EQ(dataset.rows.at(1).group, "");
  EXPECT_EQ(dataset.rows.at(1).corrupted, Prompt("Zoë and Ann met. Zoë gave it to"));
  EXPECT_EQ(dataset.rows.at(1).correct, Answers{" Zoë"});
  EXPECT_EQ(row_origin(dataset, 1), "mib.parquet, row 2");

  spec.columns = {{"clean", "ids"}, {"corrupted", "metadata.subject"}};
  EXPECT_EQ(read_dataset(spec).rows.at(0).clean, Prompt(std::vector<Token>{4, 300}));
  EXPECT_EQ(read_dataset(spec).rows.at(0).corrupted, Prompt("John"));
  spec.columns = {{"group", "metadata.missing"}};
  EXPECT_THAT(input_error([&] { read_dataset(spec); }), HasSubstr("metadata.missing"));
}

}  // namespace
}  // namespace circuitsweep::testing
