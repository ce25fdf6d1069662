#include "run/check_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <limits>
#include <ranges>

#include "base/random.h"
#include "circuit/edges.h"
#include "circuitsweep/engine.h"
#include "job/job.h"

namespace circuitsweep {
namespace {

constexpr int kCheckVocab = 64;
constexpr int kCheckContext = 8;
constexpr int kCheckWindow = 3;  // shorter than the prompts, so that it hides some keys
// The last layer reads more sources than this, so that a dense circuit's sums become a matrix product.
constexpr int kFewestCheckSources = 10;
constexpr std::array kCheckMetrics{Metric::LogitDiff, Metric::ProbDiff, Metric::Kl, Metric::LogProb};

// Each token costs a CPU core tens of milliseconds at an 8B model's widths, so the pairs are few and short.
std::vector<Pair> check_pairs() {
  return {{.clean = {1, 17, 40, 9, 33}, .corrupted = {1, 17, 52, 9, 33}, .correct = {5}, .incorrect = {61}},
          {.clean = {1, 17, 28, 3}, .corrupted = {1, 17, 11, 46}, .correct = {20, 7}, .incorrect = {58}}};
}

// It has prompts of unequal length and answers of several tokens, which take paths of their own.
Pair uneven_pair() {
  return {.clean = {1, 17, 9},
          .corrupted = {1, 11, 46, 9},
          .answers = {.correct = {{5, 20}}, .incorrect = {{61}}}};
}

// Half of the edges, and all those into the logits, so that every node counts.
Circuit dense_circuit(const Graph& graph) {
  Random random(0);
  std::vector<bool> edges(graph.entries());
  for_each_edge(graph, [&](int source, int destination) {
    edges[graph.entry(source, destination)] = destination == graph.logits() || random.below(2) == 0;
  });
  return Circuit::of_edges(graph, std::move(edges));
}

// The first head of each layer, with all the edges between them. It leaves out the MLPs, which take the
// longest.
Circuit sparse_circuit(const Graph& graph) {
  std::vector<bool> nodes(graph.sources());
  for (int layer = 0; layer < graph.layers; ++layer) nodes[graph.head(layer, 0)] = true;
  return Circuit::of_edges(graph, Circuit::of_nodes(graph, std::move(nodes)).edges());
}

// Each edge has a random weight.
Mask soft_mask(const Graph& graph) {
  Random random(0);
  Mask mask;
  for_each_edge(graph, [&](int source, int destination) {
    mask.edges.push_back(static_cast<std::uint32_t>(graph.entry(source, destination)));
    mask.weights.push_back(static_cast<float>(random.uniform()));
  });
  return mask;
}

// A few neurons of each layer are half live.
NeuronMask neuron_mask(const Graph& graph) {
  constexpr int kStride = 37;
  NeuronMask mask;
  for (std::uint32_t neuron = 0; neuron < graph.neurons(); neuron += kStride) mask.neurons.push_back(neuron);
  mask.weights.assign(mask.neurons.size(), 0.5);
  return mask;
}

std::vector<float> as_floats(auto&& values) {
  return {std::from_range,
          values | std::views::transform([](auto value) { return static_cast<float>(value); })};
}

// docs/gpu.md has the gaps that were measured. Metrics and scores are differences, which magnify rounding.
struct Tolerances {
  double activations;
  double differences;
};
constexpr Tolerances kFloat32Tolerances{.activations = 1e-4, .differences = 1e-4};
constexpr Tolerances kBFloat16Tolerances{.activations = 0.03, .differences = 0.1};

}  // namespace

CheckModel CheckModel::like(Architecture model, Precision precision) {
  // A model has at most two kinds of attention layer, such as local and global ones.
  const AttentionLayer first = model.attention.front();
  const auto differs = [&](const AttentionLayer& layer) { return layer != first; };
  const auto other = std::ranges::find_if(model.attention, differs);
  const AttentionLayer second = other != model.attention.end() ? *other : first;
  model.layers = 2 + (kFewestCheckSources - 1) / (model.heads + 1);
  model.attention.assign(model.layers, second);
  model.attention.front() = first;
  for (AttentionLayer& layer : model.attention) layer.window = std::min(layer.window, kCheckWindow);
  model.vocab = kCheckVocab;
  model.context = kCheckContext;
  return {.architecture = std::move(model), .precision = precision};
}

std::string CheckModel::name() const {
  return std::format("a random {} model of width {} in {}", architecture.family, architecture.d_model,
                     name_in(kPrecisions, precision));
}

std::vector<Reading> take_readings(const CheckModel& model, const Weights& weights, int threads) {
  const Tolerances allowed = model.precision == Precision::Float32 ? kFloat32Tolerances : kBFloat16Tolerances;
  Engine engine(weights, threads);
  const std::vector<Pair> pairs = check_pairs();
  const Reference reference = engine.run_reference(pairs);
  std::vector<Reading> readings;
  const HostActivations activations = engine.to_host(reference);
  readings.reserve(activations.arrays.size());
  for (const auto& array : activations.arrays)
    readings.emplace_back(std::format("reference runs ({})", array.name), as_floats(array.values),
                          allowed.activations);
  const PartialMeans means = engine.partial_means(reference, MeanBins(pairs, {}));
  readings.emplace_back("means", as_floats(means.values), allowed.activations);

  const Graph graph = Graph::of(model.architecture);
  const std::array circuits{sparse_circuit(graph), dense_circuit(graph)};
  std::vector<MetricValues> runs = engine.evaluate(reference, circuits, {}, kCheckMetrics);
  runs.push_back(engine.clean_metrics(reference, kCheckMetrics));
  readings.emplace_back("metrics of patched runs", as_floats(runs | std::views::join | std::views::join),
                        allowed.differences);
  const std::vector<std::int64_t> scores = engine.attribute(reference, {.steps = 2}, pairs.size());
  readings.emplace_back("edge scores", as_floats(scores), allowed.differences);
  const MaskedRun masked = engine.run_masked(reference, soft_mask(graph), Metric::LogitDiff);
  readings.emplace_back("gradients of a mask", as_floats(masked.gradients | std::views::join),
                        allowed.differences);

  const std::array slices{Slice{.map = Map::Mlp, .position = -2}, Slice{.map = Map::Values, .layer = 1}};
  const std::vector<MetricValues> cells = engine.patch_slices(reference, slices, kCheckMetrics);
  readings.emplace_back("cells of maps", as_floats(cells | std::views::join | std::views::join),
                        allowed.differences);
  const MaskedRun neurons = engine.run_masked_neurons(reference, neuron_mask(graph), Metric::LogitDiff);
  readings.emplace_back("gradients of neurons", as_floats(neurons.gradients | std::views::join),
                        allowed.differences);
  const std::array uneven{uneven_pair()};
  const Attribution of_neurons{
      .method = Attribution::Method::Eap, .metric = Metric::LogProbDiff, .level = Level::Neuron};
  readings.emplace_back("neuron scores of a whole answer",
                        as_floats(engine.attribute(engine.run_reference(uneven), of_neurons, 1)),
                        allowed.differences);
  return readings;
}

double gap_between(const Reading& expected, const Reading& found) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  if (expected.values.size() != found.values.size()) return kInfinite;
  double difference = 0;
  double size = std::numeric_limits<float>::min();
  for (const auto [wanted, value] : std::views::zip(expected.values, found.values)) {
    if (std::isnan(value - wanted)) return kInfinite;
    difference = std::max<double>(difference, std::abs(value - wanted));
    size = std::max<double>(size, std::abs(wanted));
  }
  return difference / size;
}

}  // namespace circuitsweep
