#include "cluster/devices.h"

#include <gmock/gmock.h>

#include "cluster/wait.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;

Card card_on(const std::string& host, const std::string& uuid, std::vector<std::string> visible) {
  return {.gpu = {.name = "H100", .uuid = uuid}, .host = host, .cuda = "13.0", .visible = std::move(visible)};
}

TEST(Devices, NcclNeedsDistinctCardsThatEachRankOfTheirNodeCanSee) {
  std::vector cards{card_on("n1", "a", {"a", "b"}), card_on("n1", "b", {"a", "b"}),
                    card_on("n2", "c", {"c"})};
  EXPECT_EQ(obstacle_to_nccl(cards), "");
  cards[2].cuda = "12.9";
  EXPECT_THAT(obstacle_to_nccl(cards), HasSubstr("different versions"));
  cards[2] = card_on("n1", "c", {"c"});
  EXPECT_THAT(obstacle_to_nccl(cards), HasSubstr("cannot see"));
  cards[2] = cards[0];
  EXPECT_THAT(obstacle_to_nccl(cards), HasSubstr("share a GPU"));
}

TEST(Devices, TheRanksOfACardDivideItsFreeMemory) {
  std::vector cards{card_on("n1", "a", {}), card_on("n1", "b", {}), card_on("n1", "a", {})};
  for (Card& card : cards) card.free_memory = 100;
  EXPECT_THAT(least_share(cards), ::testing::FieldsAre(50, 2));
  cards[1].free_memory = 40;
  EXPECT_THAT(least_share(cards), ::testing::FieldsAre(40, 1));
}

TEST(Devices, DifferInKindByTheirNameOrTheirCuda) {
  std::vector cards{card_on("n1", "a", {}), card_on("n2", "b", {})};
  EXPECT_EQ(mixed_cards_warning(cards), "");
  cards[1].cuda = "12.9";
  EXPECT_THAT(mixed_cards_warning(cards), HasSubstr("H100 with CUDA 12.9; H100 with CUDA 13.0"));
}

TEST(Waiting, EndsWithTheConditionOrTheTimeOut) {
  int polls = 0;
  EXPECT_TRUE(sleep_until([&] { return ++polls == 5; }));
  EXPECT_FALSE(sleep_until([] { return false; }, std::chrono::milliseconds(2)));
}

}  // namespace
}  // namespace circuitsweep::testing
