#include "support/dense.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <string>

#include "base/json.h"
#include "support/tiny.h"

namespace circuitsweep::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Not;
using ::testing::Pointwise;

// transformers keeps its RMS norms, rotary angles and softmax in float32, whatever the model's type.
constexpr double kTransformersTolerance = 3e-5;
constexpr std::array kLogitDiff{Metric::LogitDiff};
constexpr Intervention kPatching{Fill::Corrupted, false};

auto near(const std::vector<double>& expected, double tolerance = 1e-11) {
  return Pointwise(DoubleNear(tolerance), expected);
}

class Dense : public ::testing::TestWithParam<std::string_view> {
 protected:
  std::vector<double> logit_diffs(const Circuit& circuit, Intervention intervention,
                                  const DenseMeans& means = {}) const {
    return model_.evaluate(pairs_, {&circuit, 1}, intervention, kLogitDiff, means)[0][0];
  }

  DenseModel model_{tiny_folder(GetParam())};
  Graph graph_ = Graph::of(model_.architecture());
  std::vector<Pair> pairs_ = random_pairs({.count = 3, .seed = 1});
};

INSTANTIATE_TEST_SUITE_P(EveryFamily, Dense, ::testing::ValuesIn(kTinyFamilies),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(Dense, MatchesTheLogitsOfTransformers) {
  const Json cases = read_json(tiny_folder(GetParam()) / "logits.json", 1 << 20);
  ASSERT_EQ(cases.size(), 4);
  for (const Json& expected : cases) {
    EXPECT_THAT(model_.logits(expected["prompt"].get<std::vector<Token>>()),
                near(expected["logits"].get<std::vector<double>>(), kTransformersTolerance));
  }
}

TEST_P(Dense, TheEmptyAndFullCircuitsGiveTheReferenceRuns) {
  const std::vector<double> clean = model_.clean_metrics(pairs_, kLogitDiff)[0];
  const std::vector<double> corrupted = model_.corrupted_metrics(pairs_, kLogitDiff)[0];
  EXPECT_THAT(clean, Not(near(corrupted, 0.1)));
  EXPECT_THAT(logit_diffs(Circuit::full(graph_), kPatching), near(clean));
  EXPECT_THAT(logit_diffs(Circuit::empty(graph_), kPatching), near(corrupted));
  EXPECT_THAT(logit_diffs(Circuit::full(graph_), {Fill::Clean, true}), near(clean));
  EXPECT_THAT(logit_diffs(Circuit::full(graph_), {Fill::Corrupted, true}), near(corrupted));
}

TEST_P(Dense, TheSlopeOfAMaskAtOneIsTheEdgesEapScore) {
  constexpr double kStep = 1e-5;
  pairs_.resize(1);
  const std::size_t entry = graph_.entry(graph_.head(0, 1), graph_.mlp_input(1));
  const auto metric_at = [&](double live) {
    std::vector<double> mask(static_cast<std::size_t>(graph_.sources()) * graph_.destinations(), 1);
    mask[entry] = live;
    return model_.run_masked(pairs_, mask, Metric::LogitDiff).values[0];
  };
  EXPECT_NEAR((metric_at(1 + kStep) - metric_at(1 - kStep)) / (2 * kStep),
              model_.attribute(pairs_, {})[entry], 1e-7);
}

TEST_P(Dense, AKnockoutIsAPassThroughTheComplement) {
  const Circuit circuit = random_edge_circuit(graph_, 0.4, 2);
  std::vector<bool> others = Circuit::full(graph_).edges();
  for (std::size_t entry = 0; entry < others.size(); ++entry)
    others[entry] = others[entry] && !circuit.edges()[entry];
  const Circuit complement = Circuit::of_edges(graph_, others);
  for (const Fill fill : {Fill::Corrupted, Fill::Zero, Fill::Mean, Fill::MeanPositional})
    EXPECT_THAT(logit_diffs(circuit, {fill, true}), near(logit_diffs(complement, {fill, false})));
}

TEST_P(Dense, AMeanOverOneCorruptedPromptIsPatching) {
  pairs_ = random_pairs({.count = 3, .groups = 3});
  const Circuit circuit = random_node_circuit(graph_, 0.7, 3, true);
  for (const bool align_end : {false, true}) {
    const DenseMeans means{.options = {.over_corrupted = true, .align_end = align_end}};
    EXPECT_THAT(logit_diffs(circuit, {Fill::MeanPositional, false}, means),
                near(logit_diffs(circuit, kPatching)));
  }
}

TEST_P(Dense, OnlyTheLastPositionOfTheLastMlpMatters) {
  const int mlp = graph_.mlp(graph_.layers - 1);
  const std::vector<bool> all(graph_.sources(), true);
  const auto with = [&](const Circuit::Positions& positions) {
    return logit_diffs(Circuit::of_nodes(graph_, all, positions), kPatching);
  };
  EXPECT_THAT(with({{mlp, {"end"}}}), near(with({})));
  EXPECT_THAT(with({{mlp, {"middle"}}}), Not(near(with({}), 1e-3)));
}

// The scores of the input's edges integrate the whole path from the corrupted prompt to the clean one.
TEST_P(Dense, IntegratedGradientsAddUpToTheChangeInTheMetric) {
  pairs_ = random_pairs({.count = 1, .seed = 4, .max_length = 6});
  for (const Metric metric : {Metric::LogitDiff, Metric::Kl}) {
    const auto total = [&](int steps) {
      const std::vector<double> scores = model_.attribute(pairs_, {metric, steps});
      return std::accumulate(scores.begin(), scores.begin() + graph_.destinations(), 0.0);
    };
    const double change = model_.clean_metrics(pairs_, {&metric, 1})[0][0] -
                          model_.corrupted_metrics(pairs_, {&metric, 1})[0][0];
    // The error of a left Riemann sum halves with its step.
    EXPECT_NEAR(2 * total(64) - total(32), metric == Metric::Kl ? -change : change, 0.04);
  }
}

}  // namespace
}  // namespace circuitsweep::testing
