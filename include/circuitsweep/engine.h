#pragma once

#include <any>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "circuitsweep/circuit.h"
#include "circuitsweep/intervention.h"
#include "circuitsweep/map.h"
#include "circuitsweep/means.h"
#include "circuitsweep/pair.h"
#include "circuitsweep/weights.h"

namespace circuitsweep {

// Splits pairs into the blocks that the engine runs at once, as indices into `pairs`. Prompts that start
// alike land together. The split depends only on the arguments, so any number of ranks gives the same bits.
std::vector<std::vector<std::size_t>> split_into_blocks(const Architecture& model, DeviceKind device,
                                                        std::span<const Pair> pairs);

// What one block asks of the engine, worked out without weights.
struct BlockCost {
  std::size_t reference_bytes = 0;  // of a Reference, in memory or in the cache
  // Working memory, of which an engine keeps the most that it has needed:
  std::size_t attribution_bytes = 0;          // for gradients against the corrupted run
  std::size_t ablated_attribution_bytes = 0;  // for gradients against zero or a mean
  std::size_t patching_bytes = 0;             // for circuits under patching, restore and knockout
  std::size_t ablation_bytes = 0;             // for circuits under zero or a mean
  std::size_t masked_bytes = 0;               // for masked runs
  std::size_t neuron_bytes = 0;               // for neuron-level circuits and their masked runs
  std::size_t map_bytes = 0;                  // for the cells of maps
  std::size_t vocabulary_bytes = 0;           // extra if a metric reads every logit; twice as much under `kl`
  // Time, in floating-point operations at the rate of a large matrix product. Work that runs below that
  // rate, such as attention or reading the weights for a few tokens, counts for more.
  struct Pass {
    double forward = 0;  // of a run in which every node is computed
    double scores = 0;   // of turning a path's gradients into edge scores
  };
  double reference_flops = 0;
  Pass patching_flops;
  Pass ablation_flops;
  double vocabulary_flops = 0;  // of every logit of every pair, once

  const Pass& pass_flops(Fill fill) const { return is_ablation(fill) ? ablation_flops : patching_flops; }
  double readout_flops(Metric metric) const { return traits(metric).needs_vocabulary ? vocabulary_flops : 0; }
};
// `metrics` matter only if one of them reads whole answers, whose tokens then add to the time and the working
// memory. Throws InputError for a block that the engine would refuse.
BlockCost block_cost(const Architecture& model, DeviceKind device, std::span<const Pair> block,
                     std::span<const Metric> metrics = {});

// The operations of Engine::patch_slices, in the sense of BlockCost.
double slice_flops(const Architecture& model, std::span<const Pair> block, std::span<const Slice> slices,
                   std::span<const Metric> metrics);

// About how many of those operations one core of this processor does in a second.
double core_flops();

// A block's reference activations in host memory.
template <class Value>
struct ActivationArrays {
  struct Array {
    std::string name;
    std::vector<std::size_t> shape;
    std::span<Value> values;
  };
  std::vector<Array> arrays;
  // [pair][position]: the arrays' row for that token. Prompts share the rows of a common start.
  std::vector<std::vector<std::int32_t>> clean_rows;
  std::vector<std::vector<std::int32_t>> corrupted_rows;
  std::any owner;  // keeps `values` alive, on any thread
};
using HostActivations = ActivationArrays<const float>;  // for a cache to store
using BlankActivations = ActivationArrays<float>;       // for a cache to fill

// The clean and the corrupted run of one block. Immutable; copies share it.
struct ReferenceRuns;
using Reference = std::shared_ptr<const ReferenceRuns>;

// Removes edges into one destination, each on top of those before it: first the edge from the source
// `end_source` - 1, then that from the source before it, and so on.
struct Removals {
  int destination = 0;
  int end_source = 0;
  int count = 0;
};
// What an engine keeps of a block from one call of measure_removals to the next.
class RemovalRuns;
using RemovalBlock = std::shared_ptr<RemovalRuns>;

// Attribution scores are whole multiples of this step, so that their sum over blocks does not depend on
// its order.
inline constexpr double kScoreQuantum = 0x1p-48;

struct Attribution {
  enum class Method {
    Eap,
    EapIg,             // the path runs between the token embeddings
    EapIgActivations,  // each sublayer has a separate path, between its fixed and clean outputs
    Exact,             // no gradient: each edge, or each node, is knocked out in turn
    Relp,              // this and Gim are Eap with other backward rules
    Gim,
  };
  Method method = Method::EapIg;
  int steps = 5;  // of a path
  Metric metric = Metric::LogitDiff;
  Fill against = Fill::Corrupted;  // or an ablation, but not Fill::Clean

  // The gradient methods score edges unless this is Level::Neuron. Exact scores a node as its edge to the
  // logits.
  Level level = Level::Edge;
  // These two apply only to Exact. Its members are the edges, by destination and then source, the heads and
  // MLPs, or the neurons. Only those from `first_member` up to `end_member` are scored, so that a long job
  // can be cut into short ones.
  std::size_t first_member = 0;
  std::size_t end_member = std::numeric_limits<std::size_t>::max();
};

// A rough count of a block's operations, without its reference runs. Exact needs a patched run's memory, and
// not attribution_bytes.
double attribution_flops(const Architecture& model, const Attribution& attribution, const BlockCost& cost);

using MetricValues = std::vector<std::vector<double>>;  // [metric][pair]; a NaN stays a NaN

// How live each edge is, under `patching`: an edge of weight m carries m times its source's output in this
// run, and 1 - m times that in the corrupted run. An edge that is not listed has the weight 0. A run costs
// less the fewer nodes the listed edges touch.
struct Mask {
  std::vector<std::uint32_t> edges;  // as Graph::entry, in ascending order
  std::vector<float> weights;
};

// The same for neurons, while every edge is live. A run costs less the fewer neurons are listed.
struct NeuronMask {
  std::vector<std::uint32_t> neurons;  // as Graph::neuron, in ascending order
  std::vector<float> weights;
};

struct MaskedRun {
  std::vector<double> values;                 // by pair: the metric
  std::vector<std::vector<float>> gradients;  // [pair][listed member]: of MetricTraits::sign · the metric
};

// Runs one model on one device, for one caller at a time. No result depends on `threads`. On the CPU, a
// circuit's result also does not depend on the other circuits of the same call. Its members throw InputError
// for a pair that the model cannot run, and for a Reference or Means of another model.
class Engine {
 public:
  Engine(Weights weights, int threads);
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  Reference run_reference(std::span<const Pair> block);

  // To and from a cache: fill the arrays of blank_activations(block), then adopt them, and do not
  // change them afterwards.
  HostActivations to_host(const Reference& reference) const;
  BlankActivations blank_activations(std::span<const Pair> block) const;
  Reference adopt(std::span<const Pair> block, const BlankActivations& filled) const;

  MetricValues clean_metrics(const Reference& reference, std::span<const Metric> metrics);
  MetricValues corrupted_metrics(const Reference& reference, std::span<const Metric> metrics);

  // One result for each circuit. `means` is needed under the two mean fills, with MeanOptions::neurons for a
  // neuron-level circuit. The empty and the full circuit of edges cost next to nothing.
  std::vector<MetricValues> evaluate(const Reference& reference, std::span<const Circuit> circuits,
                                     Intervention intervention, std::span<const Metric> metrics,
                                     const Means* means = nullptr);

  // One result for each slice: the metrics of the corrupted prompts with that slice set to its clean value. A
  // result's last bits depend on which other slices of its map and layer the call has.
  std::vector<MetricValues> patch_slices(const Reference& reference, std::span<const Slice> slices,
                                         std::span<const Metric> metrics);

  // The block's partial sum of the mean scores over `population` pairs: [sources, destinations] or, for
  // neurons, [layers, d_mlp], in units of kScoreQuantum. Throws NumericError.
  std::vector<std::int64_t> attribute(const Reference& reference, const Attribution& attribution,
                                      std::size_t population, const Means* means = nullptr);

  // The metric must have a gradient. A NaN stays a NaN.
  MaskedRun run_masked(const Reference& reference, const Mask& mask, Metric metric);
  MaskedRun run_masked_neurons(const Reference& reference, const NeuronMask& mask, Metric metric);

  // The block's partial sum of the means. Throws NumericError.
  PartialMeans partial_means(const Reference& reference, const MeanBins& bins);

  // By removal: the sum of the block's `kl` under `patching`, once `circuit` has lost that edge.
  RemovalBlock prepare_removals(const Reference& reference);
  std::vector<double> measure_removals(const RemovalBlock& block, const Circuit& circuit,
                                       const Removals& removals);

  // The floating-point operations of all this engine's matrix products so far.
  double product_flops() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace circuitsweep
