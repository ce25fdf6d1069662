#include "discover/acdc.h"

#include <algorithm>
#include <format>
#include <list>
#include <ranges>

#include "circuit/select.h"
#include "circuitsweep/error.h"
#include "engine/removals.h"
#include "engine/rig.h"
#include "gpu/runtime.h"
#include "support/dense.h"

namespace circuitsweep::testing {
namespace {

// By circuit: the sum of the pairs' `kl` under `patching`.
std::vector<double> dense_losses(const DenseModel& dense, std::span<const Pair> pairs,
                                 const std::vector<Circuit>& circuits) {
  std::vector<double> losses;
  for (const DenseValues& values : dense.evaluate(pairs, circuits, {}, std::array{Metric::Kl}))
    losses.push_back(std::ranges::fold_left(values.front(), 0.0, std::plus{}));
  return losses;
}

// A circuit as ACDC meets it: whole before a destination, and sparse after it.
Circuit half_searched(const Graph& graph, int destination, double density) {
  std::vector<Edge> whole;
  for (int index = 0; index <= destination; ++index) {
    for (int source = 0; source < graph.reach(index); ++source) whole.push_back({source, index});
  }
  return with_edges(random_edge_circuit(graph, density, destination), whole);
}

// The CPU as it is tuned, the CPU with room for only one removal in a pass, and any GPU.
std::list<engine::Context> removal_contexts(std::string_view family) {
  std::list<engine::Context> contexts;
  for (const engine::Tuning& tuning : {engine::kCpuTuning, cramped_tuning()})
    contexts.emplace_back(tiny_weights(family), kernels::cpu_backend({}), tuning);
  if (have_gpu()) {
    contexts.emplace_back(tiny_weights(family, Precision::Float32, {DeviceKind::Cuda, 0}),
                          gpu::runtime().backend(0), engine::kCudaTuning);
  }
  return contexts;
}

void expect_removals_match(std::string_view family) {
  const DenseModel dense(tiny_folder(family));
  const Graph graph = Graph::of(dense.architecture());
  const std::vector<Pair> pairs = random_pairs({.count = 3, .seed = 5, .max_length = 7});
  std::list<engine::Context> contexts = removal_contexts(family);
  std::list<RemovalRuns> blocks;
  for (engine::Context& context : contexts)
    blocks.emplace_back(context, engine::run_reference(context, pairs));

  const auto check = [&](const Removals& removals, double density) {
    SCOPED_TRACE(std::format("{}, destination {}", family, removals.destination));
    const Circuit circuit = half_searched(graph, removals.destination, density);
    std::vector<Edge> removed;
    std::vector<Circuit> smaller;
    for (int index = 1; index <= removals.count; ++index) {
      removed.push_back({removals.end_source - index, removals.destination});
      smaller.push_back(with_edges(circuit, removed, /*held=*/false));
    }
    const std::vector<double> expected = dense_losses(dense, pairs, smaller);
    for (RemovalRuns& block : blocks) expect_near({block.measure(circuit, removals)}, {expected}, 1e-4);
  };
  check({.destination = graph.logits(), .end_source = graph.sources() - 1, .count = 3}, 0);
  check({.destination = graph.head_input(2, 1, Port::V), .end_source = graph.head(2, 0), .count = 2}, 0.6);
  check({.destination = graph.head_input(1, 2, Port::Q), .end_source = 3, .count = 3}, 0.3);
  check({.destination = graph.head_input(1, 0, Port::K), .end_source = 6, .count = 1}, 0.9);
  check({.destination = graph.mlp_input(0), .end_source = 1, .count = 1}, 0.3);
}

TEST(Acdc, RemovalsMatchTheDenseCheckOnCpuAndCuda) {
  for (const std::string_view family : kTinyFamilies) expect_removals_match(family);
}

// ACDC as it is defined, by evaluating a whole circuit for each edge. Gives each kept edge's rise in the
// loss, before pruning.
std::vector<double> sequential_acdc(std::string_view family, const TrainingInputs& inputs) {
  const Graph graph = Graph::of(inputs.model);
  Engine engine(tiny_weights(family), 1);
  const Reference reference = engine.run_reference(inputs.pairs);
  const auto loss_of = [&](const Circuit& circuit) {
    const std::vector<double> values =
        engine.evaluate(reference, {&circuit, 1}, {}, std::array{Metric::Kl})[0][0];
    return std::ranges::fold_left(values, 0.0, std::plus{}) / static_cast<double>(values.size());
  };
  std::vector<double> rises(graph.entries());
  Circuit circuit = Circuit::full(graph);
  double loss = 0;
  for (int destination = graph.logits(); destination >= 0; --destination) {
    const auto reads_node = [&](int reader) {
      return circuit.edges()[graph.entry(graph.node_of(destination), reader)];
    };
    const bool is_read = destination == graph.logits() ||
                         std::ranges::any_of(std::views::iota(0, graph.destinations()), reads_node);
    for (int source = graph.reach(destination) - 1; source >= 0; --source) {
      const Circuit without = with_edges(circuit, {{source, destination}}, false);
      const double after = is_read ? loss_of(without) : loss;
      if (after - loss < inputs.settings.tau) {
        circuit = without;
        loss = after;
      } else {
        rises[graph.entry(source, destination)] = after - loss;
      }
    }
  }
  return rises;
}

TrainingInputs acdc_inputs(std::string_view family, std::size_t pairs, double tau) {
  return {.model = Checkpoint(tiny_folder(family)).architecture(),
          .pairs = random_pairs({.count = pairs, .seed = 2, .max_length = 7}),
          .settings = {.method = TrainingSettings::Method::Acdc, .tau = tau}};
}

void take_acdc_step(Training& training, Engine& engine, bool backwards = false) {
  std::vector<std::int64_t> sum(training.sum_size());
  for (int microbatch = 0; microbatch < training.microbatches(); ++microbatch)
    training.add_microbatch(backwards ? training.microbatches() - 1 - microbatch : microbatch, engine, sum);
  training.advance(sum);
}

std::vector<std::int64_t> finish_acdc(Training& training, Engine& engine) {
  while (!training.finished()) {
    const double before = training.fraction_done();
    take_acdc_step(training, engine);
    EXPECT_GT(training.fraction_done(), before);
  }
  EXPECT_EQ(training.fraction_done(), 1);
  return training.scores();
}

void expect_circuit_of_definition(std::string_view family, DeviceKind device) {
  SCOPED_TRACE(family);
  TrainingInputs inputs = acdc_inputs(family, 2, 0.01);
  inputs.device = device;
  const Graph graph = Graph::of(inputs.model);
  const std::vector<double> rises = sequential_acdc(family, inputs);
  Order kept{.graph = graph};
  for (std::uint32_t entry = 0; entry < rises.size(); ++entry) {
    if (rises[entry] > 0) kept.members.push_back(entry);
  }
  const Circuit expected = top(kept, kept.members.size());
  ASSERT_GT(count_edges(expected), 10);
  ASSERT_LT(count_edges(expected), graph.edges() / 2);

  Engine engine(tiny_weights(family, Precision::Float32, {device, 0}), 1);
  const std::vector<std::int64_t> scores = finish_acdc(*make_acdc(inputs), engine);
  for (std::size_t entry = 0; entry < scores.size(); ++entry) {
    ASSERT_EQ(scores[entry] > 0, expected.edges()[entry]) << "entry " << entry;
    ASSERT_NEAR(static_cast<double>(scores[entry]) * kScoreQuantum,
                expected.edges()[entry] ? rises[entry] : 0, 1e-4);
  }
}

TEST(Acdc, FindsTheCircuitOfTheDefinition) {
  for (const std::string_view family : {"gpt2", "gpt_neox", "gemma2"})
    expect_circuit_of_definition(family, DeviceKind::Cpu);
}

TEST(Acdc, FindsTheCircuitOfTheDefinitionOnCuda) {
  if (!have_gpu()) GTEST_SKIP() << "no GPU";
  expect_circuit_of_definition("gpt2", DeviceKind::Cuda);
}

TEST(Acdc, GivesEqualBitsInAnyOrderOfMicrobatchesAndAfterAnyCheckpoint) {
  const TrainingInputs inputs = acdc_inputs("llama", 33, 0.1);
  Engine engine(tiny_weights("llama"), 1);
  const std::unique_ptr<Training> whole = make_acdc(inputs);
  EXPECT_EQ(whole->microbatches(), 4);
  EXPECT_EQ(acdc_cost(inputs).microbatches, 4);
  const std::vector<std::int64_t> expected = finish_acdc(*whole, engine);
  EXPECT_GT(std::ranges::max(expected), 0);

  std::unique_ptr<Training> resumed = make_acdc(inputs);
  for (bool finished = false; !finished; finished = resumed->finished()) {
    take_acdc_step(*resumed, engine, /*backwards=*/true);
    const std::vector<std::int64_t> checkpoint = resumed->checkpoint();
    resumed = make_acdc(inputs);
    resumed->restore(checkpoint);
  }
  EXPECT_EQ(resumed->checkpoint(), whole->checkpoint());
  EXPECT_EQ(resumed->scores(), expected);
}

TEST(Acdc, TestsOnlyTheLogitsEdgesIfNoEdgeIsWorthKeeping) {
  const TrainingInputs inputs = acdc_inputs("gpt2", 1, 1000);
  const Graph graph = Graph::of(inputs.model);
  Engine engine(tiny_weights("gpt2"), 1);
  const std::unique_ptr<Training> training = make_acdc(inputs);
  std::size_t tests = 0;
  for (; !training->finished(); take_acdc_step(*training, engine)) tests += training->sum_size();
  EXPECT_EQ(tests, graph.sources());
  EXPECT_EQ(training->scores(), std::vector<std::int64_t>(graph.entries()));
}

TEST(Acdc, RefusesBadArguments) {
  EXPECT_THROW(make_acdc(acdc_inputs("gpt2", 2, 0)), InputError);
  const TrainingInputs inputs = acdc_inputs("gpt2", 2, 0.01);
  EXPECT_THROW(make_acdc(inputs)->restore({}), InputError);

  const Graph graph = Graph::of(inputs.model);
  Engine engine(tiny_weights("gpt2"), 1);
  const RemovalBlock block = engine.prepare_removals(engine.run_reference(inputs.pairs));
  const Removals removals{.destination = graph.logits(), .end_source = 2, .count = 1};
  EXPECT_THROW(engine.measure_removals(block, Circuit::empty(graph), removals), std::invalid_argument);
  EXPECT_THROW(Engine(tiny_weights("gpt2"), 1).measure_removals(block, Circuit::full(graph), removals),
               InputError);
}

}  // namespace
}  // namespace circuitsweep::testing
