// The methods that learn a mask, on a tiny model.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "circuit/select.h"
#include "circuitsweep/checkpoint.h"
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
    settings.members = size(level);
    return {.model = model_, .pairs = pairs_, .settings = settings};
  }
  std::size_t size(Level level) const { return member_count(graph_, level) / (level == Level::Edge ? 5 : 2); }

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

  // What each method aims at, for the circuit of the best members; lower is better.
  double loss(TrainedBy method, Level level, const std::vector<std::int64_t>& scores) {
    const Order order = rank({.graph = graph_, .edges = {std::from_range, scores}}, level, Ranking::Absolute);
    const std::array metric{method == TrainedBy::EdgePruning ? Metric::Kl : Metric::LogitDiff};
    const auto values =
        engine_.evaluate(reference_, std::array{top(order, size(level)), Circuit::full(graph_)}, {}, metric);
    double sum = 0;
    for (const auto [raw, full] : std::views::zip(values[0][0], values[1][0]))
      sum += method == TrainedBy::Mattr ? -raw : std::abs(raw - full);
    return sum;
  }

  Architecture model_ = Checkpoint(model_folder("gpt2")).architecture();
  Graph graph_ = Graph::of(model_);
  Engine engine_{tiny_weights("gpt2"), 1};
  std::vector<Pair> pairs_ = random_pairs({.count = 9, .seed = 21});
  Reference reference_ = engine_.run_reference(pairs_);
};

TEST_F(MaskTrainings, BeatAttributionAtTheirOwnAims) {
  for (const TrainedBy method : {TrainedBy::Fit, TrainedBy::Mattr, TrainedBy::EdgePruning}) {
    const Metric metric = method == TrainedBy::EdgePruning ? Metric::Kl : Metric::LogitDiff;
    const auto attributed = engine_.attribute(reference_, {.metric = metric}, pairs_.size());
    for (const Level level : {Level::Edge, Level::Node}) {
      const double learned =
          loss(method, level, trained(inputs(method, level, level == Level::Edge ? 150 : 100)));
      EXPECT_LT(learned,
                loss(method, level, attributed) + (level == Level::Node ? 0.1 * std::abs(learned) : 0))
          << std::to_underlying(method) << ' ' << std::to_underlying(level);
    }
  }
}

TEST_F(MaskTrainings, EdgePruningLearnsInTheFewestStepsThatAJobMayHave) {
  constexpr TrainedBy kMethod = TrainedBy::EdgePruning;
  const auto loss_after = [&](int steps) {
    return loss(kMethod, Level::Edge, trained(inputs(kMethod, Level::Edge, steps)));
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
    TrainingInputs given = inputs(method, Level::Edge, 12);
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
