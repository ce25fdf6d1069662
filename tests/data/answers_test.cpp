#include <initializer_list>

#include "data/encoding.h"
#include "data/row_encoder.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class WholeAnswer : public Encoding {
 protected:
  void read_for(std::initializer_list<Metric> metrics) { set_needs(spec, metrics); }

  static Row of_ids(const std::vector<Tokens>& correct, const std::vector<Tokens>& incorrect) {
    return {.clean = Tokens{5, 6},
            .corrupted = Tokens{5, 7},
            .correct = Answers(std::from_range, correct),
            .incorrect = Answers(std::from_range, incorrect)};
  }
};

TEST_F(WholeAnswer, IsKeptOnceBesideTheTokensThatTellTheSidesApart) {
  const Row given = of_ids({{1, 2, 3}, {1, 2, 4}, {1, 2, 3}}, {{1, 9}});
  const Pair expected{.clean = {5, 6, 1},
                      .corrupted = {5, 7, 1},
                      .correct = {2},
                      .incorrect = {9},
                      .answers = {.correct = {{1, 2, 3}, {1, 2, 4}}, .incorrect = {{1, 9}}, .shared = 1}};
  for (const MetricTraits& metric : kMetrics) {
    read_for({metric.value});
    EXPECT_EQ(encode(given), expected) << metric.name;
    EXPECT_EQ(encode(of_ids({{1}, {2}}, {{3}})).answers, WholeAnswers()) << metric.name;
  }
}

TEST_F(WholeAnswer, OfTextIsWhatFollowsThePrompt) {
  for (const std::string family : {"gpt2", "gemma", "llama3", "smollm"}) {
    use(family);
    const Pair pair = encode(row(" to", " South Korea", " South Africa"));
    EXPECT_EQ(spell(pair.answers.correct.at(0)), " South Korea");
    EXPECT_EQ(spell(pair.answers.incorrect.at(0)), " South Africa");
    EXPECT_EQ(spell(Tokens(pair.clean.end() - pair.answers.shared, pair.clean.end())), " South");
  }
  EXPECT_EQ(encode({.clean = "1732 to 17", .corrupted = "1701 to 17", .start_year = 32}).answers,
            WholeAnswers());
}

TEST_F(WholeAnswer, NeedsNoOneTokenToTellTheSidesApart) {
  const Row nested = of_ids({{1, 2}}, {{1, 2, 3}});
  const Row crossed = of_ids({{1, 2}}, {{1, 3}, {4}});
  read_for({Metric::LogProbDiff, Metric::Kl});
  EXPECT_EQ(encode(nested), (Pair{.clean = {5, 6, 1},
                                  .corrupted = {5, 7, 1},
                                  .answers = {.correct = {{1, 2}}, .incorrect = {{1, 2, 3}}, .shared = 1}}));
  EXPECT_EQ(encode(crossed), (Pair{.clean = {5, 6},
                                   .corrupted = {5, 7},
                                   .answers = {.correct = {{1, 2}}, .incorrect = {{1, 3}, {4}}}}));
  EXPECT_THAT(error(of_ids({{1, 2}, {3}}, {{1, 2}})), HasSubstr("[1, 2] is both correct and incorrect"));
  for (const Row& inseparable : {nested, crossed}) {
    read_for({Metric::LogProbDiff, Metric::Accuracy});
    EXPECT_THAT(error(inseparable), AllOf(HasSubstr("no one token"), HasSubstr("`logprob_diff`")));
    read_for({Metric::Kl});
    EXPECT_EQ(encode(inseparable), (Pair{.clean = {5, 6}, .corrupted = {5, 7}}));
  }
}

TEST_F(WholeAnswer, NeedsAnIncorrectOneOnlyForADifference) {
  const Row alone = of_ids({{1, 2}}, {});
  read_for({Metric::LogProb, Metric::Top1});
  EXPECT_EQ(encode(alone).answers, (WholeAnswers{.correct = {{1, 2}}}));
  EXPECT_THAT(encode(alone).clean, ElementsAre(5, 6));
  EXPECT_THAT(error(of_ids({}, {{1}})), HasSubstr("no `correct`"));
  read_for({Metric::LogProbDiff});
  EXPECT_THAT(error(alone), HasSubstr("no `incorrect`"));
}

TEST_F(WholeAnswer, IsCheckedOnlyWhereItIsRead) {
  const auto many = [](std::size_t further_tokens) {
    std::vector<Tokens> answers;
    for (Token first = 10; answers.size() * 8 < further_tokens; ++first)
      answers.emplace_back(1 + std::min<std::size_t>(8, further_tokens - answers.size() * 8), first);
    return of_ids(answers, {{3}});
  };
  for (const auto& [bad, cause] : std::vector<std::pair<Row, std::string>>{
           {of_ids({{1, 600}}, {{3}}), "outside the model's vocabulary"},
           {of_ids({{1}}, {Tokens(128, 3)}), "2 tokens and an answer 128, and the model's context is 128"},
           {many(kMaxAnswerTokens + 1), "1025 tokens beyond the first of each, and the limit is 1024"}}) {
    read_for({Metric::LogitDiff});
    EXPECT_EQ(error(bad), "no error");
    read_for({Metric::LogProb});
    EXPECT_THAT(error(bad), AllOf(HasSubstr("pairs.json, row 1: "), HasSubstr(cause)));
  }
  EXPECT_EQ(error(of_ids({{1}}, {Tokens(127, 3)})), "no error");
  EXPECT_EQ(error(many(kMaxAnswerTokens)), "no error");
  EXPECT_THAT(error(of_ids({Tokens()}, {{3}})), HasSubstr("[] has no tokens"));
  EXPECT_THAT(error({Tokens(), Tokens(), {Tokens{1, 2}}, {Tokens{1, 3}}}), HasSubstr("a prompt is empty"));
}

}  // namespace
}  // namespace circuitsweep::testing
