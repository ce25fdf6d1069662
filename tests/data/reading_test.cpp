#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "base/random.h"
#include "base/text.h"
#include "data/dataset.h"
#include "data/draw.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Answers = std::vector<Answer>;
using Cases = std::vector<std::pair<std::string, std::string>>;

Dataset read(std::string_view name, std::string_view bytes, DatasetSpec spec = {}) {
  const TemporaryFolder folder;
  spec.path = folder.write(name, bytes);
  return read_dataset(spec);
}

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
    const Dataset dataset = read(name, bytes);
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
  const Dataset dataset = read("a.csv", csv);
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
    EXPECT_THAT(input_error([&csv = bytes] { read("a.csv", csv); }), HasSubstr(cause));
  }
  EXPECT_THAT(input_error([] { read("a.parquet", "PAR1 not really"); }), HasSubstr("a.parquet"));
  EXPECT_THAT(input_error([] { read("a.json", std::string(100, '[')); }), HasSubstr("nested"));
  EXPECT_THAT(input_error([] { read("a.csv", "", {.columns = {{"corupted", "x"}}}); }),
              HasSubstr("did you mean `corrupted`"));
}

TEST(Reading, ListsBadRowsUpToALimit) {
  std::string lines = "{\"clean\": \"a\", \"corrupted\": \"b\", \"correct\": 7}\n{\"clean\":\n";
  for (int i = 0; i < 28; ++i) lines += "[]\n";
  EXPECT_THAT(input_error([&] { read("a.jsonl", lines); }),
              AllOf(HasSubstr("30 bad rows"), HasSubstr("line 1: `correct` holds 7"), HasSubstr("line 20: "),
                    HasSubstr("and 10 more")));
}

TEST(Reading, TakesOtherToolsLayouts) {
  const Row ids = read("a.csv", "clean,corrupted,correct_idx,incorrect_idx\na,b,7.0,\"[1, 2]\"").rows.at(0);
  EXPECT_THAT(ids.correct, ElementsAre(Answer(7)));
  EXPECT_THAT(ids.incorrect, ElementsAre(Answer(1), Answer(2)));

  const Row automatic = read("a.json", R"({"word_idxs": {"IO": 2}, "prompts": [
    {"clean": "a", "corrupt": "b", "answers": [" c"], "wrong_answers": [" d"]}]})")
                            .rows.at(0);
  EXPECT_EQ(automatic.incorrect, Answers{" d"});
  EXPECT_EQ(automatic.positions.at("IO"), 2);

  const Dataset mib =
      read("a.jsonl",
           R"({"prompt": "a", "choices": {"label": ["A", "B"]}, "answerKey": 1, "symbol_counterfactual": )"
           R"({"prompt": "b", "choices": {"label": ["1", "2"]}, "answerKey": 1}})"
           "\n"
           R"({"prompt": "2+2=", "label": 4, "random_counterfactual": {"prompt": "2+3=", "label": "5"}})");
  EXPECT_EQ(mib.rows.at(0).correct, Answers{"B"});
  EXPECT_EQ(mib.rows.at(0).incorrect, Answers{"2"});
  EXPECT_EQ(mib.rows.at(1).correct, Answers{"4"});
  EXPECT_EQ(mib.rows.at(1).incorrect, Answers{"5"});

  EXPECT_EQ(read("a.csv", "clean,corrupted,label\nfrom 1305 to 13,from 1301 to 13,5").rows.at(0).start_year,
            5);
}

TEST(Reading, TakesNestedParquetWithAndWithoutAMapping) {
  DatasetSpec spec{.path = source_path("tests/data/fixtures/mib.parquet")};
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

TEST(Tasks, MmluRotatesTheLabelsAfterTheShots) {
  for (const auto& [name, bytes] :
       Cases{{"a.csv", "One?,a,b,c,d,A\nTwo?,e,f,g,h,D\n"},
             {"a.json", R"([{"question": "One?", "choices": ["a", "b", "c", "d"], "answer": 0},
                            {"question": "Two?", "choices": ["e", "f", "g", "h"], "answer": 3}])"}}) {
    const Row row = read(name, bytes, {.task = "mmlu", .shots = 1}).rows.at(0);
    const std::string shot = "One?\nA. a\nB. b\nC. c\nD. d\nAnswer: A\n\n";
    EXPECT_EQ(row.clean, Prompt(shot + "Two?\nA. e\nB. f\nC. g\nD. h\nAnswer:"));
    EXPECT_EQ(row.corrupted, Prompt(shot + "Two?\nC. e\nD. f\nA. g\nB. h\nAnswer:"));
    EXPECT_EQ(row.correct, Answers{" D"});
    EXPECT_EQ(row.incorrect, Answers{" B"});
  }
  const std::string labelled =
      R"([{"question": "?", "choices": {"label": ["A"], "text": ["a"]}, "answer": 0}])";
  EXPECT_THAT(input_error([&] { read("a.json", labelled, {.task = "mmlu"}); }), HasSubstr("must be a list"));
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
  for (const auto& [pattern, cause] : Cases{{"{sea}", "no list"},
                                            {"{land1.size}", "\"size\""},
                                            {"{land3.name}", "fewer words"},
                                            {"{land1", "brace"}}) {
    spec.templates[0].clean = pattern;
    EXPECT_THAT(input_error([&] { read_dataset(spec); }), HasSubstr(cause));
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

Dataset blank_rows(std::size_t main, std::size_t for_discovery = 0) {
  return {.rows = std::vector<Row>(main + for_discovery), .main_rows = main};
}

TEST(Draws, AreDisjointAndIndependentOfTheOtherCount) {
  const Dataset dataset = blank_rows(50);
  std::set<RowIndices> distinct;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Draw draw = draw_rows(dataset, {.discover = 20, .evaluate = 30}, seed);
    std::set<std::size_t> both(draw.discover.begin(), draw.discover.end());
    both.insert(draw.evaluate.begin(), draw.evaluate.end());
    EXPECT_EQ(both.size(), 50);
    EXPECT_EQ(draw_rows(dataset, {.discover = 0, .evaluate = 30}, seed).evaluate, draw.evaluate);
    EXPECT_EQ(draw_rows(dataset, {.discover = 20, .evaluate = 3}, seed).discover, draw.discover);
    distinct.insert(draw.evaluate);
  }
  EXPECT_EQ(distinct.size(), 20);
  EXPECT_THAT(input_error([&] { draw_rows(dataset, {.discover = 21, .evaluate = 30}, 0); }),
              HasSubstr("has 50 rows"));
}

TEST(Draws, TakeDiscoveryRowsFromTheirOwnFile) {
  EXPECT_THAT(draw_rows(blank_rows(2), {.all = true}, 0).discover, ElementsAre(0, 1));
  for (const Examples examples : {Examples{.all = true}, Examples{.discover = 3, .evaluate = 2}}) {
    const Draw draw = draw_rows(blank_rows(2, 3), examples, 0);
    EXPECT_THAT(draw.evaluate, ElementsAre(0, 1));
    EXPECT_THAT(draw.discover, ElementsAre(2, 3, 4));
  }
}

TEST(Draws, MeansTopUpSmallGroups) {
  EncodedDataset dataset;
  for (int row = 0; row < 20; ++row)
    dataset.pairs.emplace_back(Pair{.group = row < 8 ? "a" : row < 16 ? "b" : "rare", .row = row});
  dataset.pairs[0].reset();
  std::vector<std::int64_t> rows;
  for (const Pair& pair :
       mean_population(dataset, select_pairs(dataset, RowIndices{0, 2, 7, 9, 10, 11, 12, 13})))
    rows.push_back(pair.row);
  EXPECT_THAT(rows, ElementsAre(2, 7, 9, 10, 11, 12, 13, 1, 3, 4));
  EXPECT_THAT(input_error([&] { mean_population(dataset, select_pairs(dataset, RowIndices{16})); }),
              AllOf(HasSubstr("rare"), HasSubstr("4 rows")));
}

}  // namespace
}  // namespace circuitsweep::testing
