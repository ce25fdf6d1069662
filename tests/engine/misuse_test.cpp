// The public engine refuses what would make it read out of bounds, or give another model's numbers.

#include <gmock/gmock.h>

#include <format>
#include <limits>
#include <ranges>
#include <type_traits>

#include "circuitsweep/error.h"
#include "engine/rig.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;

static_assert(std::is_const_v<decltype(HostActivations::Array::values)::element_type>,
              "a Reference must not be writable through to_host");

class Misuse : public ::testing::Test {
 protected:
  Weights weights = tiny_weights("llama");
  Architecture model = weights.packed().model;
  Engine runner{weights, 1};
  std::vector<Pair> pairs = random_pairs({.count = 4});
};

TEST_F(Misuse, OfWeights) {
  Architecture other = model;
  other.tied_embeddings = !model.tied_embeddings;
  EXPECT_THAT(input_error([&] {
                Weights(other, Precision::Float32, Device{}).load(Checkpoint(tiny_folder("llama")));
              }),
              HasSubstr("another architecture"));
  other.post_norms = true;
  other.norm = Norm::Layer;
  EXPECT_THAT(input_error([&] { const Weights refused(other, Precision::Float32, Device{}); }),
              HasSubstr("RMS"));
}

TEST_F(Misuse, OfPairs) {
  const std::vector<Pair> blank(1);
  EXPECT_THAT(input_error([&] { block_cost(model, DeviceKind::Cpu, {}); }), HasSubstr("at least one pair"));
  EXPECT_THAT(input_error([&] { block_cost(model, DeviceKind::Cpu, blank); }), HasSubstr("0 and 0 tokens"));
  EXPECT_THAT(input_error([&] { split_into_blocks(model, DeviceKind::Cpu, blank); }),
              HasSubstr("0 and 0 tokens"));
  for (const int position : {-1, 99}) {
    pairs[0].positions["x"] = position;
    EXPECT_THAT(input_error([&] { runner.run_reference(pairs); }), HasSubstr("the position \"x\""));
  }
  pairs[0].positions["x"] = 0;
  pairs[0].spans["x"] = {.corrupted = {.count = 99}};
  EXPECT_THAT(input_error([&] { runner.run_reference(pairs); }), HasSubstr("the position \"x\""));
}

TEST_F(Misuse, OfWholeAnswers) {
  const auto error = [&](std::vector<Token> prompt, WholeAnswers answers, Metric metric = Metric::LogProb) {
    const Pair pair{.clean = std::move(prompt), .corrupted = {1, 5}, .answers = std::move(answers)};
    return input_error([&] { runner.clean_metrics(runner.run_reference({&pair, 1}), {&metric, 1}); });
  };
  EXPECT_EQ(error({1, 4, 5}, {.correct = {{5, 6}}, .shared = 1}), "no error");
  EXPECT_THAT(error({1, 4}, {.correct = {{5, 6}}, .shared = 1}), HasSubstr("shared tokens"));
  EXPECT_THAT(error({1, 5}, {.correct = {{1, 5, 6}}, .shared = 2}), HasSubstr("shared tokens"));
  for (const std::vector<Token>& answer : {std::vector<Token>{}, {5}, {6, 7}})
    EXPECT_THAT(error({1, 5}, {.correct = {answer}, .shared = 1}), HasSubstr("each answer must go on"));
  EXPECT_THAT(error({1, 4}, {.correct = {{5, kTinyVocab}}}), HasSubstr("vocabulary"));
  EXPECT_THAT(error({1, 4}, {.incorrect = {{5, 6}}}), HasSubstr("needs a correct answer"));
  EXPECT_THAT(error({1, 4}, {.correct = {{5, 6}}}, Metric::LogProbDiff), HasSubstr("an incorrect answer"));

  // An answer's last token is never run.
  const std::vector<Token> longest(kTinyContext - 1, 4);
  EXPECT_EQ(error(longest, {.correct = {{5, 6}}}), "no error");
  EXPECT_THAT(error(longest, {.correct = {{5, 6, 7}}}), HasSubstr("context"));
  EXPECT_THROW(runner.attribute(runner.run_reference(pairs), {.metric = Metric::Top1}, 4),
               std::invalid_argument);
}

TEST_F(Misuse, OfSlices) {
  const Reference reference = runner.run_reference(pairs);
  const auto error = [&](const Slice& slice) {
    return input_error([&] { runner.patch_slices(reference, {&slice, 1}, kAllMetrics); });
  };
  for (const int layer : {-1, model.layers}) EXPECT_THAT(error({.layer = layer}), HasSubstr("has no layer"));
  for (const int head : {-1, model.heads})
    EXPECT_THAT(error({.map = Map::Keys, .head = head}), HasSubstr(std::format("head {}", head)));
  EXPECT_THAT(error({.position = 0}), HasSubstr("counts back from -1"));
  EXPECT_EQ(error({.position = std::numeric_limits<int>::min()}), "no error");
  EXPECT_THAT(runner.patch_slices(reference, {}, kAllMetrics), ::testing::IsEmpty());
}

TEST_F(Misuse, OfNeurons) {
  const Reference reference = runner.run_reference(pairs);
  const Graph graph = Graph::of(model);
  const auto past_the_end = static_cast<std::uint32_t>(graph.neurons());
  for (const NeuronMask& mask : {NeuronMask{{1, 0}, {1, 1}}, NeuronMask{{1, 1}, {1, 1}}, NeuronMask{{0}, {}},
                                 NeuronMask{{past_the_end}, {1}}})
    EXPECT_THROW(runner.run_masked_neurons(reference, mask, Metric::LogitDiff), InputError);

  Graph wider = graph;
  ++wider.d_mlp;
  EXPECT_THROW(runner.evaluate(reference, std::array{random_neuron_circuit(wider, 0.5, 1)}, {}, kAllMetrics),
               std::invalid_argument);

  const Means without_neurons(MeanBins(pairs, {}), model);
  const std::array circuits{random_neuron_circuit(graph, 0.5, 1)};
  EXPECT_THROW(runner.evaluate(reference, circuits, {Fill::Mean}, kAllMetrics, &without_neurons),
               std::invalid_argument);
  EXPECT_THROW(
      runner.attribute(reference, {.against = Fill::Mean, .level = Level::Neuron}, 4, &without_neurons),
      std::invalid_argument);
}

TEST_F(Misuse, OfMeans) {
  EXPECT_THAT(input_error([] { const MeanBins refused({}, {}); }), HasSubstr("at least one pair"));
  Architecture smaller = model;
  --smaller.layers;
  Means means(MeanBins(pairs, {}), smaller);
  const Reference reference = runner.run_reference(pairs);
  EXPECT_THAT(input_error([&] { means.add(runner.partial_means(reference, means.bins)); }),
              HasSubstr("other means"));
  const std::array circuits{Circuit::empty(Graph::of(model))};
  EXPECT_THAT(input_error([&] { runner.evaluate(reference, circuits, {Fill::Mean}, kAllMetrics, &means); }),
              HasSubstr("another model"));
  EXPECT_THAT(input_error([&] { runner.attribute(reference, {.against = Fill::Mean}, 4, &means); }),
              HasSubstr("another model"));
}

TEST_F(Misuse, OfReferenceRuns) {
  Engine other(tiny_weights("gemma2"), 1);
  for (const Reference& reference : {Reference(), other.run_reference(pairs)})
    EXPECT_THAT(input_error([&] { runner.clean_metrics(reference, kAllMetrics); }),
                HasSubstr("this engine's"));
  for (const BlankActivations& filled : {BlankActivations(), other.blank_activations(pairs),
                                         runner.blank_activations(std::span(pairs).first(2))})
    EXPECT_THAT(input_error([&] { runner.adopt(pairs, filled); }), HasSubstr("this model and block"));
}

TEST(MeanBins, GiveAPositionPastThePopulationTheFurthestBin) {
  const std::vector<Pair> population{{.clean = {1, 2, 3}, .has_bos = true}};
  const Pair longer{.clean = {1, 2, 3, 4, 5}, .has_bos = true};
  const auto bins = [&](bool align_end) {
    const MeanBins layout(population, {.positional = true, .align_end = align_end});
    return std::vector(std::from_range, std::views::iota(0, 5) | std::views::transform([&](int i) {
                                          return layout.bin(longer, i);
                                        }));
  };
  EXPECT_THAT(bins(false), ::testing::ElementsAre(0, 1, 2, 2, 2));
  EXPECT_THAT(bins(true), ::testing::ElementsAre(0, 2, 2, 2, 1));
}

}  // namespace
}  // namespace circuitsweep::testing
