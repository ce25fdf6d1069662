#include <gmock/gmock.h>

#include "base/random.h"
#include "base/text.h"
#include "data/read_bytes.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Reading, FilesAsPeopleSaveThemGiveTheSameRow) {
  const std::string object =
      R"({"clean": "a,\n\"b\"", "corrupted": " c", "correct": " é", "incorrect": [" e"]})";
  const std::string cell = "\"a,\n\"\"b\"\"\"";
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
    EXPECT_EQ(row.clean, Prompt("a,\n\"b\"")) << bytes;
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
  const Dataset dataset = read_bytes("a.csv", csv);
  ASSERT_EQ(dataset.rows.size(), texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) ASSERT_EQ(dataset.rows[i].corrupted, Prompt(texts[i]));
}

TEST(Reading, BadFilesAreRefusedWithPlaceAndCause) {
  for (const auto& [bytes, cause] :
       Cases{{"clean,corrupted\n\"a\nb\",c\n\nd,e,f\n", "a.csv, line 5: 3 cells for 2 columns"},
             {"clean,corrupted\na,\"b\nc,d\n", "line 2: quotes"},
             {"clean\tcorrupted\n\"Hi\" he said\tb\n", "line 2: quotes"},
             {"clean, corrupted\na, b\n", "a space follows every delimiter"},
             {"clean,corrupted\na,caf\xE9\n", "line 2 is not UTF-8"},
             {"clean,Clean,corrupted\na,b,c\n", "two columns"},
             {"clean,corupted\na,b\n", "no \"corrupted\""},
             {"clean,corrupted,correct_idx\na,b,1.5\n", "whole numbers"},
             {"clean,corrupted\n", "no rows"},
             {"x,y\na,b\n", "no header"}}) {
    EXPECT_THAT(input_error([&csv = bytes] { read_bytes("a.csv", csv); }), HasSubstr(cause));
  }
  EXPECT_THAT(input_error([] { read_bytes("a.parquet", "PAR1 not really"); }), HasSubstr("a.parquet"));
  EXPECT_THAT(input_error([] { read_bytes("a.json", std::string(100, '[')); }), HasSubstr("nested"));
  EXPECT_THAT(input_error([] { read_bytes("a.csv", "", {.columns = {{"corupted", "x"}}}); }),
              HasSubstr("did you mean `corrupted`"));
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
  EXPECT_THAT(ids.correct, ElementsAre(Answer(7)));
  EXPECT_THAT(ids.incorrect, ElementsAre(Answer(1), Answer(2)));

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
  EXPECT_EQ(mib.rows.at(1).correct, Answers{"4"});
  EXPECT_EQ(mib.rows.at(1).incorrect, Answers{"5"});

  EXPECT_EQ(
      read_bytes("a.csv", "clean,corrupted,label\nfrom 1305 to 13,from 1301 to 13,5").rows.at(0).start_year,
      5);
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
