// The methods that learn a mask, on a tiny model.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "base/random.h"
#include "circuit/select.h"
#include "circuitsweep/checkpoint.h"
#include "discover/soft_top.h"
#include "discover/training.h"
#include "engine/rig.h"

namespace circuitsweep::testing {
namespace {

using TrainedBy = TrainingSettings::Method;

class MaskTrainings : public ::testing::Test {
 protected:
  TrainingInputs inputs(TrainedBy method, Level level, int steps) const {
    TrainingSettings settings = default_training(method, level);
    settings.steps = steps;
    settings.batch = 4;
    settings.metric = method == TrainedBy::EdgePruning ? Metric::Kl : Metric::LogitDiff;
    settings.members = size(level);
    return {.model = model_, .pairs = pairs_, .settings = settings};
  }
  std::size_t size(Level level) const { return member_count(graph_, level) / (level == Level::Node ? 2 : 5); }

  void take_step(Training& training, bool backwards = false) {
    std::vector<std::int64_t> sum(training.sum_size());
    for (int microbatch = 0; microbatch < training.microbatches(); ++microbatch)
      training.add_microbatch(backwards ? training.microbatches() - 1 - microbatch : microbatch, engine_,
                              sum);
    training.advance(sum);
  }
  std::vector<std::int64_t> trained(const TrainingInputs& given) {
    const auto training = make_training(given);
    while (!training->finished()) take_step(*training);
    return training->scores();
  }

  // What the method aims at, for the circuit of so many of the best members; lower is better.
  double loss(const TrainingSettings& settings, const std::vector<std::int64_t>& scores,
              std::size_t members) {
    Scores table{.graph = graph_};
    (settings.level == Level::Neuron ? table.neurons : table.edges).assign_range(scores);
    const Order order = rank(table, settings.level, Ranking::Absolute);
    const auto values = engine_.evaluate(reference_, std::array{top(order, members), Circuit::full(graph_)},
                                         {}, std::array{settings.metric});
    double sum = 0;
    for (const auto [raw, full] : std::views::zip(values[0][0], values[1][0]))
      sum += settings.method == TrainedBy::Mattr ? -raw : std::abs(raw - full);
    return sum;
  }
  double trained_loss(const TrainingInputs& given) {
    return loss(given.settings, trained(given), given.settings.members);
  }

  Architecture model_ = Checkpoint(model_folder("gpt2")).architecture();
  Graph graph_ = Graph::of(model_);
  Engine engine_{tiny_weights("gpt2"), 1};
  std::vector<Pair> pairs_ = random_pairs({.count = 9, .seed = 21});
  Reference reference_ = engine_.run_reference(pairs_);
};

TEST_F(MaskTrainings, BeatAttributionAtTheirOwnAims) {
  for (const TrainedBy method : {TrainedBy::Fit, TrainedBy::Mattr, TrainedBy::EdgePruning}) {
    for (const Level level : {Level::Edge, Level::Node}) {
      const TrainingInputs given = inputs(method, level, level == Level::Edge ? 150 : 100);
      const auto attributed = engine_.attribute(reference_, {.metric = given.settings.metric}, pairs_.size());
      const double learned = trained_loss(given);
      EXPECT_LT(learned, loss(given.settings, attributed, size(level)) +
                             (level == Level::Node ? 0.1 * std::abs(learned) : 0))
          << std::to_underlying(method) << ' ' << std::to_underlying(level);
    }
  }
}

TEST_F(MaskTrainings, BeatAttributionAtNeuronLevelAlsoOnPairsOfUnequalLength) {
  for (Pair& pair : pairs_ | std::views::stride(2))
    pair.corrupted.insert(pair.corrupted.end() - 1, pair.corrupted.back());
  reference_ = engine_.run_reference(pairs_);
  const auto attributed = engine_.attribute(reference_, {.level = Level::Neuron}, pairs_.size());
  for (const TrainedBy method : {TrainedBy::Fit, TrainedBy::Mattr}) {
    const TrainingInputs given = inputs(method, Level::Neuron, 150);
    const std::vector<std::int64_t> learned = trained(given);
    ASSERT_EQ(learned.size(), graph_.neurons());
    EXPECT_GT(std::ranges::min(learned), 0);
    EXPECT_LT(loss(given.settings, learned, size(Level::Neuron)),
              loss(given.settings, attributed, size(Level::Neuron)))
        << std::to_underlying(method);
  }
}

TEST_F(MaskTrainings, FitImprovesOnItsSurveyInTheHeadAndTheTailUnderEveryMetric) {
  for (const Metric metric : {Metric::LogitDiff, Metric::ProbDiff, Metric::Kl}) {
    TrainingInputs given = inputs(TrainedBy::Fit, Level::Edge, 200);
    given.settings.metric = metric;
    const std::vector<std::int64_t> learned = trained(given);
    given.settings.steps = 1;
    const std::vector<std::int64_t> surveyed = trained(given);
    const auto summed_loss = [&](const std::vector<std::int64_t>& scores, std::size_t smallest) {
      double sum = 0;
      for (const std::size_t members : {smallest, smallest * 3 / 2, smallest * 2})
        sum += loss(given.settings, scores, members);
      return sum;
    };
    // The head of this graph is 48 of its 262 edges.
    for (const std::size_t smallest : {20, 70})
      EXPECT_LT(summed_loss(learned, smallest), summed_loss(surveyed, smallest))
          << traits(metric).name << ' ' << smallest;
  }
}

TEST(SoftTop, WeighsTheBestMostAndAddsUpToItsCount) {
  Random random(3);
  for (const double temperature : {0.03, 0.5}) {
    std::vector<double> scores(50);
    std::ranges::generate(scores, [&] { return 4 * random.uniform(); });
    scores.front() += 100;  // like a settled member of `fit`
    std::ranges::sort(scores);
    for (const double count : {1.5, 7.0, 49.0}) {
      const discover::SoftTop top(scores, count, temperature);
      EXPECT_NEAR(std::reduce(top.weights.begin(), top.weights.end(), 0.0), count, 1e-3);
      EXPECT_TRUE(std::ranges::is_sorted(top.weights));
    }
  }
}

TEST(SoftTop, CentresGradientsByTheirSlopes) {
  std::vector<double> gradients{1, 4, 9};
  discover::centre_gradients(gradients, std::array{0.0, 0.0, 0.0});
  EXPECT_EQ(gradients, (std::vector<double>{1, 4, 9}));
  discover::centre_gradients(gradients, std::array{0.5, 0.25, 0.0});
  EXPECT_EQ(gradients, (std::vector<double>{-1, 2, 7}));
}

TEST_F(MaskTrainings, EdgePruningLearnsInTheFewestStepsThatAJobMayHave) {
  const auto loss_after = [&](int steps) {
    return trained_loss(inputs(TrainedBy::EdgePruning, Level::Edge, steps));
  };
  EXPECT_LT(loss_after(40), loss_after(1) / 2);  // the first step has the rate 0
}

TEST_F(MaskTrainings, CutAPrimeBatchIntoMicrobatches) {
  TrainingInputs given = inputs(TrainedBy::Mattr, Level::Edge, 1);
  given.settings.batch = 7;
  EXPECT_EQ(make_training(given)->microbatches(), 2);
  given.pairs = random_pairs({.count = 211});
  given.settings.batch = 211;
  const int microbatches = make_training(given)->microbatches();
  EXPECT_GT(microbatches, 4);
  EXPECT_LT(microbatches, 40);
}

TEST_F(MaskTrainings, DependNeitherOnTheOrderOfMicrobatchesNorOnResuming) {
  for (const TrainedBy method : {TrainedBy::Fit, TrainedBy::Mattr, TrainedBy::EdgePruning}) {
    // With 140 steps, `fit` has a tail, and surveys of more than one step.
    TrainingInputs given = inputs(method, Level::Edge, method == TrainedBy::Fit ? 140 : 12);
    auto training = make_training(given);
    EXPECT_EQ(training->microbatches(), 2);
    while (!training->finished()) {
      take_step(*training, /*backwards=*/true);
      const std::vector<std::int64_t> checkpoint = training->checkpoint();
      training = make_training(given);
      training->restore(checkpoint);
    }
    EXPECT_EQ(training->scores(), trained(given));
    EXPECT_EQ(std::ranges::count_if(training->scores(), [](std::int64_t score) { return score > 0; }),
              graph_.edges());
    given.settings.seed = 1;
    EXPECT_NE(training->scores(), trained(given));
  }
}

}  // namespace
}  // namespace circuitsweep::testing
