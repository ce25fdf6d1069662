#include "base/partners.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <ranges>
#include <string_view>
#include <vector>

#include "base/random.h"

namespace circuitsweep::testing {
namespace {

using Positions = std::vector<int>;

// Each character is a token.
Pair pair_of(std::string_view clean, std::string_view corrupted) {
  return {.clean = {std::from_range, clean}, .corrupted = {std::from_range, corrupted}};
}

TEST(Partners, FollowTheDefinition) {
  struct Case {
    std::string_view rule, clean, corrupted;
    Positions of_clean, of_corrupted;
  };
  for (const Case& each : std::vector<Case>{
           {"a span counts from its end", "aXYZb", "aPQb", {0, 1, 1, 2, 3}, {0, 2, 3, 4}},
           {"an empty span gives the token before it", "abXYc", "abc", {0, 1, 1, 1, 2}, {0, 1, 4}},
           {"runs in between are partners",
            "aXYmnZb",
            "aPmnQRSb",
            {0, 1, 1, 2, 3, 6, 7},
            {0, 2, 3, 4, 5, 5, 5, 6}},
           {"there need be no common end", "aXY", "aP", {0, 1, 1}, {0, 2}},
           {"nor a common start", "XYa", "Pa", {0, 0, 1}, {1, 2}},
           {"nothing is before the first token", "XYab", "ab", {0, 0, 0, 1}, {2, 3}},
           {"last tokens are partners where one prompt starts the other", "ab", "abc", {0, 2}, {0, 1, 1}},
           {"the start and the end do not overlap", "aaaa", "aaa", {0, 1, 2, 2}, {0, 1, 3}},
           {"equal lengths are never shifted", "aXbc", "abcY", {0, 1, 2, 3}, {0, 1, 2, 3}}}) {
    const Pair pair = pair_of(each.clean, each.corrupted);
    EXPECT_EQ(partners(pair, Side::Clean), each.of_clean) << each.rule;
    EXPECT_EQ(partners(pair, Side::Corrupted), each.of_corrupted) << each.rule;
  }
}

// Few distinct tokens give many common runs.
Pair random_unequal_pair(Random& random) {
  Pair pair;
  while (pair.has_equal_lengths()) {
    for (auto* prompt : {&pair.clean, &pair.corrupted}) {
      prompt->resize(1 + random.below(12));
      for (Token& token : *prompt) token = static_cast<Token>(random.below(4));
    }
  }
  return pair;
}

TEST(Partners, KeepTheOrderAndTheCommonEnds) {
  Random random(21);
  for (int trial = 0; trial < 2000; ++trial) {
    const Pair pair = random_unequal_pair(random);
    SCOPED_TRACE(trial);
    for (const Side side : {Side::Clean, Side::Corrupted}) {
      const auto& own = pair.prompt(side);
      const auto& others = pair.prompt(other(side));
      const Positions found = partners(pair, side);
      ASSERT_EQ(found.size(), own.size());
      ASSERT_TRUE(std::ranges::is_sorted(found));
      ASSERT_TRUE(found.front() >= 0 && found.back() == std::ssize(others) - 1);
      const auto start = std::ranges::mismatch(own, others).in1 - own.begin();
      for (int i = 0; i < std::min(start, std::ssize(own) - 1); ++i) ASSERT_EQ(found[i], i);
      const auto rest = std::min(std::ssize(own), std::ssize(others)) - start;
      for (int back = 1; back <= rest && own.end()[-back] == others.end()[-back]; ++back)
        ASSERT_EQ(found.end()[-back], std::ssize(others) - back);
    }
  }
}

TEST(Partners, DoNotChangeWithTheTokensThatAnswersShare) {
  Random random(22);
  for (int trial = 0; trial < 2000; ++trial) {
    const Pair written = random_unequal_pair(random);
    Pair pair = written;
    pair.answers.shared = 1;
    const auto shared = static_cast<Token>(random.below(4));
    for (auto* prompt : {&pair.clean, &pair.corrupted}) prompt->push_back(shared);
    for (const Side side : {Side::Clean, Side::Corrupted}) {
      Positions expected = partners(written, side);
      expected.push_back(written.written_length(other(side)));
      ASSERT_EQ(partners(pair, side), expected) << trial;
    }
  }
}

}  // namespace
}  // namespace circuitsweep::testing
