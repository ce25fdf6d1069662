// The public engine refuses what would make it read out of bounds, or give another model's numbers.

#include <gmock/gmock.h>

#include <ranges>
#include <type_traits>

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
