#include <gmock/gmock.h>

#include <set>

#include "data/draw.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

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
