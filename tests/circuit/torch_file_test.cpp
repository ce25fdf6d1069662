#include "circuit/listing.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "circuit/select.h"
#include "support/support.h"

// The fixtures are CircuitKit's own writing (fixtures/write_with_circuitkit.py).
namespace circuitsweep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using testing::input_error;
using namespace std::string_literals;

constexpr ModelShape kTwoLayers{{.layers = 2, .heads = 3, .d_mlp = 12}, 8};

std::filesystem::path fixture(const std::string& name) {
  return testing::source_path("tests/circuit/fixtures") / name;
}

std::string pickle_error(const std::string& pickle) {
  return input_error([&] { pickle_listing(pickle, [](std::string_view) { return "1234"; }, kTwoLayers); });
}

TEST(TorchFile, AGraphReadsAsItsJsonDoes) {
  for (const std::string name : {"edges", "edges-bfloat16", "edges-float16"}) {
    EXPECT_EQ(read_scores(fixture(name + ".pt"), kTwoLayers, Level::Edge),
              read_scores(fixture(name + ".json"), kTwoLayers, Level::Edge))
        << name;
  }
  const Circuit flagged = read_circuit(fixture("edges.pt"), kTwoLayers);
  EXPECT_EQ(flagged, read_circuit(fixture("edges.json"), kTwoLayers));
  const Scores scores = read_scores(fixture("edges.pt"), kTwoLayers, Level::Edge);
  EXPECT_EQ(flagged, top(rank(scores, Level::Edge, Ranking::Absolute), 20));
}

TEST(TorchFile, NodeScoresChooseTheEdgesThatTheFileFlags) {
  const Scores scores = read_scores(fixture("nodes.pt"), kTwoLayers, Level::Node);
  EXPECT_EQ(read_circuit(fixture("nodes.pt"), kTwoLayers).edges(),
            top(rank(scores, Level::Node, Ranking::Absolute), 4).edges());
}

TEST(TorchFile, ReadsCircuitKitsScoresAndRemovedNodes) {
  for (const char* name : {"kit_scores.pt", "kit_scores.json"}) {
    const Scores scores = read_scores(fixture(name), kTwoLayers, Level::Node);
    for (int node = 1; node <= 8; ++node) EXPECT_EQ(scores.nodes[node], node / 8.0) << name;
    EXPECT_THAT(input_error([&] { read_circuit(fixture(name), kTwoLayers); }), HasSubstr("`scores:`"));
    EXPECT_THAT(input_error([&] { read_scores(fixture(name), {{3, 3}, 8}, Level::Node); }),
                HasSubstr(R"("a2.h0" is missing)"));
  }
  const Circuit kept = read_circuit(fixture("kit.pt"), kTwoLayers);  // without MLP 1 and A0.2
  EXPECT_EQ(kept,
            Circuit::of_nodes(kTwoLayers.graph, {false, true, true, false, true, true, true, true, false}));
  EXPECT_THAT(input_error([] { read_scores(fixture("kit.pt"), kTwoLayers, Level::Node); }),
              HasSubstr("`file:`"));
}

ModelShape with_neurons(int d_mlp) { return {{.layers = 2, .heads = 3, .d_mlp = d_mlp}, 8}; }

std::string neuron_scores_error(const std::string& name, int d_mlp) {
  return input_error([&] { read_scores(fixture(name), with_neurons(d_mlp), Level::Neuron); });
}

TEST(TorchFile, ReadsCircuitKitsMlpNeuronsWithTheirSignsAndWithoutThePadding) {
  for (const auto& [name, d_mlp] :
       {std::pair("kit-mlp12_scores.pt", 12), {"kit-mlp4_scores.pt", 4}, {"kit-mlp8-graph.pt", 8}}) {
    const Scores scores = read_scores(fixture(name), with_neurons(d_mlp), Level::Neuron);
    ASSERT_EQ(scores.neurons.size(), 2 * d_mlp) << name;
    for (int neuron = 0; neuron < 2 * d_mlp; ++neuron) EXPECT_EQ(scores.neurons[neuron], neuron - 2) << name;
  }
  EXPECT_THAT(input_error([] { read_scores(fixture("kit-mlp12_scores.pt"), kTwoLayers, Level::Node); }),
              HasSubstr("`levels: neuron`"));

  std::vector<bool> kept(24, true);
  kept[3] = kept[12] = kept[23] = false;
  EXPECT_EQ(read_circuit(fixture("kit-mlp12.pt"), kTwoLayers), Circuit::of_neurons(kTwoLayers.graph, kept));
  EXPECT_THAT(input_error([] { read_circuit(fixture("kit-mlp12.pt"), with_neurons(4)); }),
              HasSubstr(R"("m1.n11" is not a neuron)"));
  EXPECT_THAT(input_error([] { read_circuit(fixture("kit-mlp12-heads.pt"), kTwoLayers); }),
              HasSubstr("`scope: mlp`"));
}

TEST(TorchFile, RefusesOutputDimensionsAndOtherModels) {
  const auto of_dimensions = HasSubstr("dimensions of each node's output");
  for (const char* name : {"neurons.pt", "kit-neurons.pt", "kit-outputs_scores.pt"})
    EXPECT_THAT(input_error([&] { read_circuit(fixture(name), kTwoLayers); }),
                AllOf(HasSubstr(name), of_dimensions));
  EXPECT_THAT(neuron_scores_error("kit-outputs_scores.pt", 4), of_dimensions);
  EXPECT_THAT(neuron_scores_error("kit-outputs_scores.pt", 8), HasSubstr("does not say"));
  EXPECT_THAT(neuron_scores_error("kit-mlp12_scores.pt", 16),
              HasSubstr("has the shape [9, 12], not [9, 16]"));
  EXPECT_THAT(input_error([] { read_circuit(fixture("edges.pt"), {{2, 4}, 8}); }),
              HasSubstr("another model"));
}

TEST(TorchFile, RefusesADamagedArchive) {
  std::string bytes = read_file(fixture("kit.pt"), kMaxCircuitFileBytes);
  EXPECT_THAT(input_error([&] { torch_listing(bytes.substr(0, 200), kTwoLayers); }), HasSubstr("cut short"));
  bytes.replace(bytes.find("A0.2"), 4, "A0.1");
  EXPECT_THAT(input_error([&] { torch_listing(bytes, kTwoLayers); }), HasSubstr("damaged"));
  EXPECT_THAT(input_error([] { torch_listing("\x80\x02].", kTwoLayers); }), HasSubstr("a bare pickle"));
}

TEST(TorchFile, APickleIsOnlyData) {
  EXPECT_THAT(pickle_error("\x80\x02"
                           "cbuiltins\nprint\n)R."),
              HasSubstr(R"("builtins.print")"));
  EXPECT_THAT(pickle_error("\x80\x04\x8c\x02os\x8c\x06getcwd\x93)R."), HasSubstr(R"("os.getcwd")"));
  EXPECT_THAT(pickle_error("(ibuiltins\nprint\n."), HasSubstr("opcode 0x69"));
  EXPECT_THAT(pickle_error("]q\0h\0a."s), HasSubstr("names of nodes"));  // a list that holds itself
  EXPECT_THAT(pickle_error("X\xff\xff\xff\x7f"), HasSubstr("damaged"));
  EXPECT_THAT(pickle_error(std::string(kMaxPickleOpcodes + 1, ']')), HasSubstr("limit"));
}

TEST(TorchFile, ATensorStaysInsideItsStorage) {
  const auto scored_at = [](char offset) {
    return "}\x8c\x0bnode_scores}\x8c\x05MLP 0ctorch._utils\n_rebuild_tensor_v2\n"
           "((Nctorch\nFloatStorage\n\x8c\x01kNNtQK"s +
           offset + "))NNtRss.";
  };
  EXPECT_EQ(pickle_error(scored_at(0)), "no error");
  EXPECT_THAT(pickle_error(scored_at(1)), HasSubstr("cut short"));
}

}  // namespace
}  // namespace circuitsweep
