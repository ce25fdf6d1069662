#pragma once

// Compares the engine with the dense check on awkward pairs: prompts of unequal length beside equal ones, and
// answers of several tokens beside those of one. Each model meets another sample of the cases, and
// --gtest_random_seed=N draws other samples.

#include <functional>
#include <list>

#include "base/random.h"
#include "engine/rig.h"
#include "support/dense.h"

namespace circuitsweep::testing {

// Some of a comparison's pairs, run on one context.
struct ComparedBlock {
  std::string name;
  engine::Context& context;
  engine::Range pairs;
  Reference reference;
  bool rounds = false;  // the weights are in bfloat16

  double tolerance() const { return rounds ? 0.25 : 5e-4; }
};

// How much a test can afford.
struct Sampling {
  int equal_pairs = 2;  // for a tiny family; a wide model has one pair of each kind
  int unequal_pairs = 2;
  bool wide_models = true;  // they reach the kernels' vector loops
  // The emulated GPU and the wide models are slow, so they take one case in this many. Which one it is
  // changes from model to model.
  int slow_stride = 1;
};

class Comparison {
 public:
  // `turn` chooses the sample.
  Comparison(std::string_view model, int turn, const Sampling& sampling);

  const DenseModel& dense() const { return dense_; }
  Graph graph() const { return Graph::of(dense_.architecture()); }
  const std::vector<Pair>& pairs() const { return pairs_; }
  Random& random() { return random_; }
  int below(int bound) { return static_cast<int>(random_.below(bound)); }
  template <class Items>
  auto one_of(const Items& items) {
    return items[random_.below(std::size(items))];
  }

  void for_each_block(const std::function<void(const ComparedBlock&)>& check) const;

  // `expected` has one result for each experiment, of kAllMetrics on every pair. `compute` is asked for all
  // the metrics at once, and for some alone, since the engine does less for some.
  using Compute = std::function<std::vector<MetricValues>(const ComparedBlock&, std::span<const Metric>)>;
  void expect_values(const std::vector<DenseValues>& expected, const Compute& compute);

  // Each of these is one case.
  void expect_circuits_match(std::span<const Circuit> circuits, Intervention intervention);
  void expect_scores_match(const Attribution& attribution);
  // A quarter of the weights are 0, and a quarter are 1.
  void expect_masked_run_matches(Level level, double density, Metric metric);

 private:
  bool start_case();  // false if this model passes it over
  void add_block(std::string name, engine::Context& context, engine::Range pairs);
  MeanOptions draw_mean_options(Level level);
  std::optional<Means> means(const ComparedBlock& block, Fill fill, MeanOptions options) const;

  DenseModel dense_;
  bool wide_;
  int slow_stride_;
  int case_;
  bool with_gpu_ = true;
  Random random_;
  std::vector<Pair> pairs_;
  std::list<engine::Context> contexts_;
  std::vector<ComparedBlock> blocks_;  // the first has every pair
};

// For every tiny family, and any wide models.
void for_each_comparison(const Sampling& sampling, const std::function<void(Comparison&)>& check);

}  // namespace circuitsweep::testing
