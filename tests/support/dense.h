#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "circuitsweep/architecture.h"
#include "circuitsweep/circuit.h"
#include "circuitsweep/intervention.h"
#include "circuitsweep/map.h"
#include "circuitsweep/means.h"
#include "circuitsweep/pair.h"

namespace circuitsweep::testing {

using DenseValues = std::vector<std::vector<double>>;  // [metric][pair]

// Where the mean fills take their means. The fill, not `options.positional`, says whether by position.
struct DenseMeans {
  std::span<const Pair> population;  // empty: the pairs being evaluated
  MeanOptions options;
};

// The backward pass: the true one, or that of `relp` or `gim`.
enum class DenseRules { True, Relp, Gim };

struct DenseAttribution {
  Metric metric = Metric::LogitDiff;
  int steps = 0;  // of eap-ig; 0: eap
  Fill against = Fill::Corrupted;
  bool over_activations = false;  // a path for each sublayer's outputs, not one for the input
  DenseRules rules = DenseRules::True;
  Level level = Level::Edge;  // or Level::Neuron
};

struct DenseMaskedRun {
  std::vector<double> values;                  // by pair: the metric
  std::vector<std::vector<double>> gradients;  // [pair][place in the mask]: of the metric, at the mask
};

// The definitions, written out plainly in float64: one prompt at a time, every token, and every destination
// summing its sources. It shares nothing with the engine but the checkpoint reader and
// base/partners.h. It serves one thread at a time.
class DenseModel {
 public:
  explicit DenseModel(const std::filesystem::path& folder);

  const Architecture& architecture() const;
  std::vector<double> logits(std::span<const Token> prompt) const;  // [vocab], at the last token

  DenseValues clean_metrics(std::span<const Pair> pairs, std::span<const Metric> metrics) const;
  DenseValues corrupted_metrics(std::span<const Pair> pairs, std::span<const Metric> metrics) const;

  // One result for each circuit.
  std::vector<DenseValues> evaluate(std::span<const Pair> pairs, std::span<const Circuit> circuits,
                                    Intervention intervention, std::span<const Metric> metrics,
                                    const DenseMeans& means = {}) const;

  // One result for each slice: the corrupted prompts' metrics with that slice set to its clean value.
  std::vector<DenseValues> patch_slices(std::span<const Pair> pairs, std::span<const Slice> slices,
                                        std::span<const Metric> metrics) const;

  // A patching run whose edges carry m · (the source in this run) + (1 − m) · (the source in the corrupted
  // run). `mask` holds m: [sources, destinations], by Graph::entry. At neuron level it is the neurons that
  // are masked, by Graph::neuron.
  DenseMaskedRun run_masked(std::span<const Pair> pairs, std::span<const double> mask, Metric metric,
                            Level level = Level::Edge) const;

  // Mean scores: [sources, destinations], with 0 where there is no edge, or [layers, d_mlp] for neurons.
  std::vector<double> attribute(std::span<const Pair> pairs, const DenseAttribution& attribution,
                                const DenseMeans& means = {}) const;

 private:
  DenseValues unpatched_metrics(std::span<const Pair> pairs, std::span<const Metric> metrics,
                                Side side) const;

  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace circuitsweep::testing
