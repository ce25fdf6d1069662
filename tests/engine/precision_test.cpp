// The metrics where logits are large and their changes small, as in trained models.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/random.h"
#include "circuit/edges.h"
#include "engine/rig.h"
#include "support/dense.h"

namespace circuitsweep::testing {
namespace {

std::vector<long double> log_probabilities(std::vector<long double> logits) {
  const long double peak = std::ranges::max(logits);
  long double sum = 0;
  for (const long double logit : logits) sum += std::exp(logit - peak);
  for (long double& logit : logits) logit = (logit - peak) - std::log(sum);
  return logits;
}

TEST(Rounding, KlAndItsGradientKeepTheirDigitsAtEveryScale) {
  constexpr int kWidth = 1000;
  Random random(1);
  for (const kernels::InstructionSet instructions : kernels::instruction_sets()) {
    for (const double scale : {1e-5, 1e-3, 0.3, 3.0, 60.0, 1e3}) {
      std::vector<float> clean(kWidth);
      std::vector<float> change(kWidth);
      std::vector<long double> changed(kWidth);
      for (int i = 0; i < kWidth; ++i) {
        clean[i] = static_cast<float>(1000 + (i % 2 == 0 ? 10 : -120) * random.uniform());
        change[i] = static_cast<float>(scale * random.uniform());
        changed[i] = static_cast<long double>(clean[i]) + change[i];
      }
      const auto log_p = log_probabilities({clean.begin(), clean.end()});
      const auto log_q = log_probabilities(changed);

      const std::array<std::int32_t, 2> zeros{};
      float value = 0;
      std::vector<float> gradient(kWidth);
      kernels::cpu_backend({.instructions = instructions})
          ->run(kernels::Measure{.metric = Metric::Kl,
                                 .width = kWidth,
                                 .logits = {.data = change.data()},
                                 .targets = zeros.data(),
                                 .starts = zeros.data(),
                                 .clean_logits = {.data = clean.data()},
                                 .values = &value,
                                 .gradient = {.data = gradient.data()}},
                {.rows = 1});
      long double divergence = 0;
      long double error = 0;
      long double size = 0;
      for (int i = 0; i < kWidth; ++i) {
        divergence += std::exp(log_p[i]) * (log_p[i] - log_q[i]);
        const long double slope = std::exp(log_p[i]) - std::exp(log_q[i]);
        error += std::abs(gradient[i] - slope);
        size += std::abs(slope);
      }
      EXPECT_NEAR(static_cast<double>(value / divergence), 1, 1e-4) << scale;
      EXPECT_LT(error / size, 1e-4) << scale;
    }
  }
}

// The tiny GPT-NeoX with about 4,000 added to every logit, which changes no metric. The addition goes through
// the final norm's bias and one column of the unembedding, so that it rounds no weight.
class LargeLogits : public ::testing::Test {
 protected:
  LargeLogits() {
    for (const Weights* weights : {&plain_, &shifted_}) {
      weights->packed().final_norm[0].zero_();
      weights->packed().unembedding.select(1, 0).fill_(64);
      weights->packed().final_bias[0].fill_(weights == &shifted_ ? 64 : 0);
    }
  }

  // The greatest difference between the two models' scores, less `relative` times the score.
  double excess_error(const Attribution& attribution, double relative) const {
    const auto scores = [&](const Weights& weights) {
      Engine engine(weights, 1);
      return engine.attribute(engine.run_reference(random_pairs({.count = 1})), attribution, 1);
    };
    double worst = 0;
    for (const auto [plain, shifted] : std::views::zip(scores(plain_), scores(shifted_))) {
      const auto excess = static_cast<double>(std::abs(shifted - plain)) - relative * std::abs(plain);
      worst = std::max(worst, excess * kScoreQuantum);
    }
    return worst;
  }

 private:
  Weights plain_ = tiny_weights("gpt_neox");
  Weights shifted_ = tiny_weights("gpt_neox");
};

// A float near 4,000 has steps of 2e-4.
TEST_F(LargeLogits, LeaveExactScoresAsTheyAre) {
  EXPECT_LT(excess_error({.method = Attribution::Method::Exact, .metric = Metric::Kl}, 0.01), 1e-9);
  EXPECT_LT(excess_error({.method = Attribution::Method::Exact, .metric = Metric::LogitDiff}, 0), 1e-5);
}

TEST(Rounding, ExactScoresUnderKlAgreeWithFloat64DownToTheSmallest) {
  for (const std::string_view family : {"gpt2", "llama"}) {
    const Weights weights = tiny_weights(family);
    const Graph graph = Graph::of(weights.packed().model);
    const std::vector<Pair> pairs = random_pairs({.count = 1, .max_length = 6});
    Engine engine(weights, 1);
    const std::vector<std::int64_t> scores = engine.attribute(
        engine.run_reference(pairs), {.method = Attribution::Method::Exact, .metric = Metric::Kl}, 1);
    std::vector<Circuit> circuits;
    std::vector<double> divergences;
    for_each_edge(graph, [&](int source, int destination) {
      circuits.push_back(with_edges(Circuit::full(graph), {{source, destination}}, /*held=*/false));
      divergences.push_back(static_cast<double>(scores[graph.entry(source, destination)]) * kScoreQuantum);
    });
    const auto expected =
        DenseModel(tiny_folder(family)).evaluate(pairs, circuits, {}, std::array{Metric::Kl});
    for (const auto [divergence, dense] : std::views::zip(divergences, expected)) {
      EXPECT_GE(divergence, 0);
      EXPECT_NEAR(divergence, dense[0][0], 0.01 * dense[0][0] + 1e-9);
    }
  }
}

}  // namespace
}  // namespace circuitsweep::testing
