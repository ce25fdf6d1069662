#pragma once

// Methods that find a circuit step by step, where each step depends on the results of the steps before it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "circuitsweep/engine.h"

namespace circuitsweep {

// With the model and the discovery pairs, these determine a training's result.
struct TrainingSettings {
  enum class Method { Fit, Mattr, EdgePruning, Acdc };  // Result keys hash these values.

  Method method = Method::Fit;
  Level level = Level::Edge;          // Acdc has only Level::Edge.
  Metric metric = Metric::LogitDiff;  // of Fit and Mattr; the other two minimise `kl`
  std::uint64_t seed = 0;             // Acdc draws nothing, and has none of the next three either.
  int steps = 0;
  int batch = 0;            // the pairs of a step
  double rate = 0;          // of Mattr
  std::size_t members = 0;  // of the circuit that EdgePruning trains for
  double tau = 0;           // of Acdc
};

// A method's default `steps`, `batch` and `rate` at a level, with 0 for those that it does not have.
TrainingSettings default_training(TrainingSettings::Method method, Level level);

// The state of one training. A step is cut into microbatches, whose number does not depend on the ranks, and
// each microbatch adds whole numbers to the step's sum. So several ranks can each hold a copy of the
// training, share out the microbatches, add up their sums and advance alike, and the result has the bits that
// one rank would get.
class Training {
 public:
  virtual ~Training() = default;

  virtual bool finished() const = 0;
  virtual double fraction_done() const = 0;  // of the work; it never falls
  virtual int microbatches() const = 0;      // of every step
  virtual std::size_t sum_size() const = 0;  // of the next step

  // Computes one microbatch of the next step, and adds it to `sum`, which starts as zeros. Every call must
  // get the same engine. Throws NumericError.
  virtual void add_microbatch(int microbatch, Engine& engine, std::span<std::int64_t> sum) = 0;
  // Takes the step, given the sum of all its microbatches.
  virtual void advance(std::span<const std::int64_t> sum) = 0;

  // A new training with the same arguments that restores a checkpoint goes on to the same bits.
  virtual std::vector<std::int64_t> checkpoint() const = 0;
  virtual void restore(std::span<const std::int64_t> checkpoint) = 0;

  // The result, once the training has finished: [sources, destinations] or, for neurons, [layers, d_mlp], in
  // units of kScoreQuantum. A node's score is given as that of its edge to the logits. Every member's score
  // is positive, so that all rankings by score agree. The exception is Acdc, whose removed edges score 0.
  virtual std::vector<std::int64_t> scores() const = 0;
};

struct TrainingInputs {
  Architecture model;
  DeviceKind device = DeviceKind::Cpu;
  std::vector<Pair> pairs;
  TrainingSettings settings;
};

// A training makes the reference runs that it needs, and uses no cache.
std::unique_ptr<Training> make_training(const TrainingInputs& inputs);

// What a training asks of the ranks, worked out without weights.
struct TrainingCost {
  double flops = 0;       // in the sense of BlockCost
  std::size_t bytes = 0;  // on each of its ranks: reference runs and working memory, without the weights
  int microbatches = 1;   // more ranks than this cannot help
};
TrainingCost training_cost(const TrainingInputs& inputs);

}  // namespace circuitsweep
