#include <gmock/gmock.h>

#include <ranges>
#include <set>

#include "data/draw.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Row i holds pair i % distinct.
Dataset repeated_rows(std::size_t rows, std::size_t distinct) {
  Dataset dataset{.main_rows = rows};
  for (std::size_t row = 0; row < rows; ++row)
    dataset.rows.push_back({.clean = std::to_string(row % distinct)});
  return dataset;
}

Dataset distinct_rows(std::size_t main, std::size_t for_discovery = 0) {
  Dataset dataset = repeated_rows(main + for_discovery, main + for_discovery);
  dataset.main_rows = main;
  return dataset;
}

TEST(Draws, AreDisjointAndIndependentOfTheOtherCount) {
  const Dataset dataset = distinct_rows(50);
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
  EXPECT_THAT(draw_rows(distinct_rows(2), {.all = true}, 0).discover, ElementsAre(0, 1));
  for (const Examples examples : {Examples{.all = true}, Examples{.discover = 3, .evaluate = 2}}) {
    const Draw draw = draw_rows(distinct_rows(2, 3), examples, 0);
    EXPECT_THAT(draw.evaluate, ElementsAre(0, 1));
    EXPECT_THAT(draw.discover, ElementsAre(2, 3, 4));
  }
}

TEST(Draws, NeverSplitIdenticalPairs) {
  for (const std::size_t distinct : {8, 50, 200, 399}) {
    for (const std::size_t main_rows : {300, 400}) {
      Dataset dataset = repeated_rows(400, distinct);
      dataset.main_rows = main_rows;
      for (std::uint64_t seed = 0; seed < 10; ++seed) {
        const Draw draw = draw_rows(dataset, {.discover = 30, .evaluate = 150}, seed);
        EXPECT_EQ(std::set(std::from_range, draw.discover).size(), 30);
        EXPECT_EQ(std::set(std::from_range, draw.evaluate).size(), 150);
        std::set<std::size_t> evaluated;
        for (const std::size_t row : draw.evaluate) evaluated.insert(row % distinct);
        for (const std::size_t row : draw.discover) EXPECT_FALSE(evaluated.contains(row % distinct));
      }
    }
  }
  EXPECT_THAT(input_error([] { draw_rows(repeated_rows(40, 2), {.discover = 5, .evaluate = 30}, 0); }),
              AllOf(HasSubstr("repeats its pairs"), HasSubstr("only 20 rows")));
}

TEST(Draws, EvaluateTheSameRowsWithDuplicatesIfDiscoveryHasEnough) {
  const Examples examples{.discover = 20, .evaluate = 50};
  EXPECT_EQ(draw_rows(repeated_rows(400, 100), examples, 3).evaluate,
            draw_rows(distinct_rows(400), examples, 3).evaluate);
}

TEST(Draws, FindNoDuplicatesInTheBuiltInTasks) {
  for (const char* task : {"ioi", "greater-than", "sva", "capitals", "addition", "induction"}) {
    const Dataset dataset = read_dataset({.name = task, .task = task});
    EXPECT_EQ(std::set(std::from_range, dataset.rows | std::views::transform(&Row::clean)).size(),
              dataset.rows.size());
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
