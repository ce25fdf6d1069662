// The estimates of time and memory, against counts from the shapes of models and against what runs take.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "engine/map_pass.h"
#include "engine/masked_neurons.h"
#include "engine/rig.h"

namespace circuitsweep::testing {
namespace {

Architecture shape(int layers, int heads, int d_model) {
  return {.layers = layers,
          .heads = heads,
          .kv_heads = heads,
          .d_model = d_model,
          .d_head = d_model / heads,
          .d_mlp = 4 * d_model,
          .vocab = 50'000,
          .context = 8192,
          .attention = std::vector<AttentionLayer>(layers)};
}

// Of one pair whose last `changed` tokens differ.
BlockCost cost_of(const Architecture& model, int length, int changed) {
  Pair pair{.clean = std::vector<Token>(length, 1), .corrupted = std::vector<Token>(length, 1)};
  pair.corrupted[length - changed] = 2;
  return block_cost(model, DeviceKind::Cpu, {&pair, 1});
}

TEST(Cost, CountsTheUnembeddingOfEveryRunOfExact) {
  const Architecture model = shape(6, 8, 512);
  const auto flops = [&](Metric metric) {
    return attribution_flops(model, {.method = Attribution::Method::Exact, .metric = metric},
                             cost_of(model, 10, 4));
  };
  EXPECT_GE(flops(Metric::Kl) - flops(Metric::LogitDiff), 2.0 * 512 * 50'000 * Graph::of(model).edges());
}

TEST(Cost, CountsAttentionOnLongPrompts) {
  const Architecture model = shape(6, 8, 512);
  const double more =
      cost_of(model, 8000, 100).patching_flops.forward - cost_of(model, 100, 100).patching_flops.forward;
  EXPECT_GE(more, 6 * 4.0 * 512 * 100 * 7900);  // q · k and the sum of the values, for each further key
}

TEST(Cost, CountsTheEdgeProductsOfAWideGraph) {
  const Architecture model = shape(80, 64, 1024);
  EXPECT_GE(attribution_flops(model, {.method = Attribution::Method::Eap}, cost_of(model, 100, 100)),
            2.0 * 1024 * 100 * Graph::of(model).edges());
}

// Nearly all of this model is its MLPs. Its weights are zeros, which cost as much as any others.
Weights mostly_mlps() {
  Architecture model = Checkpoint(tiny_folder("gpt2")).architecture();
  model.d_mlp = 4096;
  Weights weights(model, Precision::Float32, Device{});
  weights.packed().bytes.zero_();
  return weights;
}

TEST(Cost, OfAFewNeuronsIsAFractionOfTheMlps) {
  const Weights weights = mostly_mlps();
  const Architecture& model = weights.packed().model;
  const std::array few{random_neuron_circuit(Graph::of(model), 0.002, 1)};
  NeuronMask mask;
  for (std::uint32_t neuron = 0; neuron < few[0].neurons().size(); ++neuron) {
    if (few[0].neurons()[neuron]) mask.neurons.push_back(neuron);
  }
  mask.weights.assign(mask.neurons.size(), 0.5F);

  Engine engine(weights, 1);
  const Pair equal{{1, 2, 3, 4, 5, 6, 7, 8}, {1, 9, 3, 4, 5, 6, 7, 8}, {3}, {4}};
  const Pair unequal{equal.clean, {1, 9, 9, 3, 4, 5, 6, 7, 8}, {3}, {4}};
  const double dense_mlps = 2.0 * 2 * model.d_model * model.d_mlp * model.layers * 7;  // of the 7 last tokens
  for (const Pair& pair : {equal, unequal}) {
    const Reference reference = engine.run_reference({&pair, 1});
    const auto share_of = [&](const auto& work) {
      const double before = engine.product_flops();
      work();
      return (engine.product_flops() - before) / dense_mlps;
    };
    for (const Fill fill : {Fill::Corrupted, Fill::Zero})
      EXPECT_LT(share_of([&] { engine.evaluate(reference, few, {fill}, std::array{Metric::LogitDiff}); }),
                0.15);
    EXPECT_LT(share_of([&] { engine.run_masked_neurons(reference, mask, Metric::LogitDiff); }), 0.15);
    const std::array half{random_neuron_circuit(Graph::of(model), 0.5, 1)};
    EXPECT_GT(share_of([&] { engine.evaluate(reference, half, {}, std::array{Metric::LogitDiff}); }), 0.3);
  }
}

// The most that has been asked of a CPU's workspace, or a little less. It allocates half as much again.
std::size_t bytes_asked_of(engine::Workspace& workspace) {
  struct Probe {
    explicit Probe(engine::Arena& arena) : first(arena.contiguous({1})) {}
    at::Tensor first;
  };
  constexpr std::size_t kPage = 4096;
  return (workspace.lay_out<Probe>().first.storage().nbytes() - kPage) * 2 / 3;
}

// Every third pair has unequal lengths, and every second has answers of several tokens.
std::vector<Pair> costly_pairs() {
  std::vector<Pair> pairs = random_pairs({.count = 12, .seed = 3});
  for (Pair& pair : pairs) {
    if (pair.row % 3 == 0) pair.corrupted.insert(pair.corrupted.begin() + 1, 4, 7);
    if (pair.row % 2 == 0) pair.answers = {.correct = {{5, 6, 7}, {8, 9}}, .incorrect = {{5, 9, 9, 9}}};
  }
  return pairs;
}

void expect_within_estimates(const Weights& weights, std::span<const Pair> pairs, Metric metric) {
  const Architecture& model = weights.packed().model;
  const Graph graph = Graph::of(model);
  const std::array metrics{metric};
  const BlockCost cost = block_cost(model, DeviceKind::Cpu, pairs, metrics);
  const auto expect_within = [&](std::size_t BlockCost::* bound, const char* what, const auto& work) {
    engine::Context context(weights, kernels::cpu_backend({}), engine::kCpuTuning);
    const Reference reference = engine::run_reference(context, pairs);
    engine::unpatched_metrics(context, *reference, Side::Clean, metrics);
    context.workspace = {context.device(), context.operand_type()};
    work(context, *reference);
    const std::size_t pass = bytes_asked_of(context.workspace);
    EXPECT_LE(pass, cost.*bound) << what;
    EXPECT_LE(pass + bytes_asked_of(context.readout_space), cost.*bound + cost.vocabulary_bytes) << what;
  };
  const auto evaluation = [&](const Circuit& circuit, Intervention intervention) {
    return [=](engine::Context& context, const ReferenceRuns& runs) {
      engine::evaluate(context, runs, {&circuit, 1}, intervention, metrics, nullptr);
    };
  };
  const auto scores = [&](Level level, Fill against) {
    return [=](engine::Context& context, const ReferenceRuns& runs) {
      engine::attribute(context, runs, {.metric = metric, .against = against, .level = level}, 1, nullptr);
    };
  };
  const Circuit edges = random_edge_circuit(graph, 0.6, 1);
  const Circuit neurons = random_neuron_circuit(graph, 0.9, 1);
  for (const Intervention intervention : {Intervention{}, Intervention{Fill::Clean, true}}) {
    expect_within(&BlockCost::patching_bytes, "edges", evaluation(edges, intervention));
    expect_within(&BlockCost::neuron_bytes, "neurons", evaluation(neurons, intervention));
  }
  expect_within(&BlockCost::ablation_bytes, "ablated edges", evaluation(edges, {Fill::Zero}));
  expect_within(&BlockCost::neuron_bytes, "ablated neurons", evaluation(neurons, {Fill::Zero}));
  for (const Level level : {Level::Edge, Level::Neuron}) {
    expect_within(&BlockCost::attribution_bytes, "scores", scores(level, Fill::Corrupted));
    expect_within(&BlockCost::ablated_attribution_bytes, "scores against zero", scores(level, Fill::Zero));
  }

  NeuronMask mask{.neurons = std::vector<std::uint32_t>(graph.neurons()),
                  .weights = std::vector(graph.neurons(), 0.5F)};
  std::ranges::iota(mask.neurons, 0U);
  expect_within(&BlockCost::neuron_bytes, "a mask", [&](engine::Context& context, const ReferenceRuns& runs) {
    engine::run_masked_neurons(context, runs, mask, metric);
  });
  std::vector<Slice> slices;
  for (const Map map : {Map::Residual, Map::Keys}) {
    for (int i = 0; i < 12; ++i)
      slices.push_back({.map = map, .layer = 1, .head = i % graph.heads, .position = -1 - i});
  }
  expect_within(&BlockCost::map_bytes, "maps", [&](engine::Context& context, const ReferenceRuns& runs) {
    engine::patch_slices(context, runs, slices, metrics);
  });
}

TEST(Cost, BoundsTheWorkspacesOfRuns) {
  for (const std::string_view family : {"gpt2", "gemma2"}) {
    SCOPED_TRACE(family);
    const Weights weights = tiny_weights(family);
    expect_within_estimates(weights, random_pairs({.count = 12}), Metric::ProbDiff);
    SCOPED_TRACE("whole answers and unequal lengths");
    expect_within_estimates(weights, costly_pairs(), Metric::LogProbDiff);
  }
}

TEST(Cost, CountsAnswersTokensOnlyForMetricsThatReadThem) {
  const Architecture model = shape(6, 8, 512);
  const auto flops = [&](Metric metric) {
    return block_cost(model, DeviceKind::Cpu, costly_pairs(), {&metric, 1}).patching_flops.forward;
  };
  EXPECT_EQ(flops(Metric::LogitDiff),
            block_cost(model, DeviceKind::Cpu, costly_pairs()).patching_flops.forward);
  EXPECT_GT(flops(Metric::LogProb), flops(Metric::LogitDiff));
  EXPECT_GT(flops(Metric::LogProbDiff), flops(Metric::LogProb));
}

}  // namespace
}  // namespace circuitsweep::testing
