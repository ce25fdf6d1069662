#include "circuit/files.h"

#include <gmock/gmock.h>

#include "base/json.h"
#include "base/text.h"
#include "circuit/names.h"
#include "circuit/select.h"
#include "circuit/variants.h"
#include "support/support.h"

namespace circuitsweep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using testing::input_error;

constexpr ModelShape kModel{{.layers = 2, .heads = 3, .d_mlp = 4}, 8};
constexpr Graph kGraph = kModel.graph;

std::string eap_ig(const std::string& nodes, const std::string& edges) {
  return R"({"nodes": {)" + nodes + R"(}, "edges": {)" + edges +
         R"(}, "cfg": {"n_layers": 2, "n_heads": 3, "parallel_attn_mlp": false, "d_model": 8, "x": [{}]}})";
}

std::size_t entry(std::string_view name) {
  const Edge edge = *find_edge(kGraph, name);
  return kGraph.entry(edge.source, edge.destination);
}

class CircuitFile : public ::testing::Test {
 protected:
  std::filesystem::path path() const { return folder_.path() / "c.json"; }
  Circuit circuit(std::string_view text) const { return read_circuit(folder_.write("c.json", text), kModel); }
  Scores scores(std::string_view text, Level level = Level::Edge) const {
    return read_scores(folder_.write("c.json", text), kModel, level);
  }

 private:
  testing::TemporaryFolder folder_;
};

TEST_F(CircuitFile, WrittenScoresAndCircuitsReadBackExactly) {
  for (const auto& [name, level] : kLevels) {
    const Scores written =
        level == Level::Neuron ? random_neuron_scores(kGraph, 3) : random_scores(kGraph, 3);
    for (const std::size_t count : {std::size_t{0}, member_count(kGraph, level) / 2}) {
      const Circuit chosen = top(rank(written, level, Ranking::Absolute), count);
      write_graph_json(path(), kModel, &written, &chosen);
      EXPECT_EQ(read_circuit(path(), kModel), chosen) << name;
      const Scores read = read_scores(path(), kModel, level);
      EXPECT_EQ(read.edges, written.edges);
      EXPECT_EQ(read.neurons, written.neurons);
      EXPECT_EQ(rank(read, level, Ranking::Signed).members, rank(written, level, Ranking::Signed).members);
    }
  }
}

TEST_F(CircuitFile, WritesEveryNodeAndEdgeInEapIgsForm) {
  const ModelShape gpt2{{12, 12}, 768};
  const Scores written = random_scores(gpt2.graph, 3);
  write_graph_json(path(), gpt2, &written, nullptr);
  const Json json = read_json(path(), kMaxCircuitFileBytes);
  EXPECT_EQ(json["cfg"],
            (Json{{"n_layers", 12}, {"n_heads", 12}, {"parallel_attn_mlp", false}, {"d_model", 768}}));
  EXPECT_EQ(json["nodes"].size(), 158U);
  EXPECT_EQ(json["edges"].size(), 32'491U);
  EXPECT_EQ(json["edges"]["m0->logits"],
            (Json{{"score", written.edges[13 * 445 + 444]}, {"in_graph", false}}));
  EXPECT_NEAR(1.0 * graph_json_bytes(gpt2.graph) / std::filesystem::file_size(path()), 1, 0.15);
}

TEST_F(CircuitFile, ReadsSparseFilesWithBareNans) {
  const std::string text =
      eap_ig(R"("input": {"in_graph": true, "score": NaN}, "m0": {"in_graph": true, "score": -Infinity})",
             R"("m0->logits": {"score": -2, "in_graph": true, "note": "\"NaN"},
                                     "input->m1": {"score": 1e-3, "in_graph": false})");
  const Scores read = scores(text);
  EXPECT_EQ(read.edges[entry("m0->logits")], -2);
  EXPECT_EQ(read.edges[entry("input->m1")], 1e-3);
  EXPECT_EQ(std::ranges::count_if(read.edges, is_unlisted), kGraph.edges() - 2);
  EXPECT_EQ(circuit(text), circuit(R"({"edges": ["m0->logits"]})"));
  EXPECT_EQ(circuit(eap_ig("", "")), Circuit::empty(kGraph));
}

TEST_F(CircuitFile, OnlyWhatAFileListsIsRanked) {
  Random random(6);
  for (int trial = 0; trial < 30; ++trial) {
    // After pruning, every listed edge is on a path, so the largest circuit is exactly these edges.
    const Circuit listed = top(rank(random_scores(kGraph, trial), Level::Edge, Ranking::Absolute), 25);
    if (count_edges(listed) == 0) continue;
    std::vector<std::string> items;
    for (const std::uint32_t member : members_of(listed))
      items.push_back(
          std::format(R"("{}": {{"score": {}}})", member_name(listed, member), random.uniform() - 0.5));
    const std::string text = eap_ig("", join(items, ", "));
    for (const auto& [name, ranking] : kRankings) {
      Scores read = scores(text);
      negate(read);
      EXPECT_EQ(top(rank(read, Level::Edge, ranking), kGraph.edges()), listed) << name;
      write_graph_json(path(), kModel, &read, &listed);
      EXPECT_EQ(top(rank(read_scores(path(), kModel, Level::Edge), Level::Edge, ranking), kGraph.edges()),
                listed);
      const Order nodes = rank(scores(text, Level::Node), Level::Node, ranking);
      EXPECT_EQ(top(nodes, nodes.members.size()).nodes(), listed.nodes()) << name;
    }
  }
}

TEST_F(CircuitFile, OtherToolsLayoutsGiveTheSameCircuit) {
  const Circuit same = circuit(R"({"edges": ["input->m0", "m0->a1.h2<v>", "a1.h2->logits"]})");
  const std::string pruned =
      R"([["tok_embeds", "m0"], ["pos_embeds", "m1"], ["m0", "a1.h2.v"], ["a1.h2", "resid_post"]])";
  EXPECT_EQ(circuit(pruned), same);
  EXPECT_EQ(
      circuit(
          R"({"original": [{"from": "mlp.0", "to": "head.1.2.v"}, {"from": "head.1.2", "to": "resid_post"}],
                        "extra": [{"from": "blocks.0.hook_resid_pre", "to": "mlp.0"},
                                  {"from": "blocks.0.hook_mlp_in", "to": "blocks.0.hook_mlp_out"}]})"),
      same);
  EXPECT_EQ(circuit(eap_ig(R"("input": true, "m0": true, "m1": false, "a1.h2": true, "logits": true)",
                           R"("input->m0": {"in_graph": true}, "m0->a1.h2<v>": {"in_graph": true},
                              "a1.h2->logits": {"in_graph": true})")),
            same);
  circuit(pruned);
  EXPECT_THAT(input_error([&] { read_circuit(path(), {kGraph, 8, true}); }),
              HasSubstr("shared key and value head"));
}

TEST_F(CircuitFile, NodeScoresServeOnlyTheNodeLevel) {
  std::string nodes = R"("input": {"score": NaN})";
  for (int node = 1; node < kGraph.sources(); ++node) {
    EXPECT_THAT(input_error([&] { scores(eap_ig(nodes, ""), Level::Node); }), HasSubstr("missing"));
    nodes += ", \"" + node_name(kGraph, node) + R"(": {"score": )" + std::to_string(node) + "}";
  }
  EXPECT_EQ(rank(scores(eap_ig(nodes, ""), Level::Node), Level::Node, Ranking::Absolute).members[0], 8U);
  EXPECT_THAT(input_error([&] { scores(eap_ig(nodes, "")); }), HasSubstr("levels: node"));
}

TEST_F(CircuitFile, HandWrittenCircuitsAreTakenAsWritten) {
  const Circuit edges = circuit("\xef\xbb\xbf{\"edges\": [\"a0.h1 -> a1.h2<k>\"]}\r\n");
  EXPECT_EQ(edges.level(), Level::Edge);
  EXPECT_TRUE(edges.edges()[entry("a0.h1->a1.h2<k>")]);
  EXPECT_EQ(count_edges(edges), 1U);
  EXPECT_EQ(count_nodes(edges), 2U);

  const Circuit nodes = circuit(R"({"nodes": ["input", "a1.h0@end", "m0", "a1.h0@S1+1", "logits"]})");
  EXPECT_EQ(nodes.level(), Level::Node);
  EXPECT_EQ(count_nodes(nodes), 2U);
  EXPECT_EQ(count_edges(nodes), 10U);
  EXPECT_EQ(nodes.positions(), (decltype(nodes.positions()){{kGraph.head(1, 0), {"S1+1", "end"}}}));
  EXPECT_THAT(input_error([&] { write_graph_json(path(), kModel, nullptr, &nodes); }),
              HasSubstr("positions"));
}

TEST_F(CircuitFile, BadCircuitsNameTheFileAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "not valid JSON"},
      {R"(["m0"])", "expected an object"},
      {"{}", "neither"},
      {R"([["m0", "resid_post"]])", R"(no edge leaves "tok_embeds")"},
      {R"({"original": [{"from": "mlp.0"}]})", R"("from" and "to")"},
      {R"({"original": [{"from": "mlp.7", "to": "resid_post"}]})", "not an edge of this model"},
      {eap_ig(R"("m0": {"in_graph": false})", R"("m0->m1": {"in_graph": true})"), "contradicts itself"},
      {eap_ig(R"("m1": false)", R"("m0->m1": {"in_graph": true})"), "contradicts itself"},
      {R"({"level": "node", )" + eap_ig(R"("m0": true)", R"("m0->logits": {"in_graph": false})").substr(1),
       "contradicts itself"},
      {R"({"nodes": "m0"})", "must be a list of names"},
      {R"({"nodes": [[9, 9]]})", "must be a list of names"},
      {R"({"nodes": ["a2.h0"]})", R"("a2.h0" is not a node of this model, which has 2 layers of 3 heads)"},
      {R"({"nodes": ["m0", "m0"]})", "listed twice"},
      {R"({"nodes": ["m0"], "nodes": ["m1"]})", "given twice"},
      {R"({"nodes": ["m0", "m0@end"]})", "with and without a position"},
      {R"({"nodes": ["m0@"]})", "a position is written"},
      {R"({"nodes": ["m0"], "edges": []})", "only one of"},
      {R"({"nodes": ["m0"], "neurons": []})", "only one of"},
      {R"({"neurons": ["m0.n4"]})", R"("m0.n4" is not a neuron of this model, which has m0.n0 to m1.n3)"},
      {R"({"neurons": ["m0"]})", "not a neuron"},
      {R"({"neurons": ["m0.n1@S2"]})", "at every position"},
      {R"({"neurons": ["m0.n1", "m0.n1"]})", "listed twice"},
      {R"({"neurons": [[0, 1]]})", "must be a list of names"},
      {R"({"neurons": {"m0.n1": 1}})", "must be a list of names"},
      {R"({"neurons": [], "level": "edge"})", "not what the file lists"},
      {R"({"neurons": [], "cfg": {"n_layers": 2, "n_heads": 3, "d_mlp": 5}})", "5 neurons in each MLP"},
      {R"({"neuron_scores": [[1, 2, 3, 4], [5, 6, 7, 8]]})", "`scores:`"},
      {R"({"nodes": ["m0.n1"]})", R"(under "neurons")"},
      {R"({"nodes": ["m0"], "egdes": []})", R"(unknown key "egdes")"},
      {R"({"edges": ["m0->a1.h0"]})", "<q>, <k> or <v>"},
      {R"({"x": )" + std::string(100, '['), "nested deeper"},
      {eap_ig(R"("m0": {"in_graph": true, "neurons": [true]})", ""), "dimensions of each node's output"},
      {eap_ig(R"("m0": {"in_graph": true})", ""), "no edge is"},
      {eap_ig("", R"("m0->m1": {"score": 1, "in_graph": false})"), "`scores:`"},
      {eap_ig("", R"("m0->m1": {"score": 1})"), R"(no "in_graph")"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(input_error([&] { circuit(text); }), AllOf(HasSubstr("c.json: "), HasSubstr(cause))) << text;
  }
}

TEST_F(CircuitFile, BadScoresNameTheFileAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"nodes": ["m0"]})", "`file:`"},
      {R"({"scores": {"A0.0": 1}})", "not a file of EAP-IG or CircuitKit"},
      {R"({"node_scores": {"A0.0": 1}})", "levels: node"},
      {R"({"node_scores": {"A2.0": 1}})", "A0.0 to A1.2, and MLP 0 to MLP 1"},
      {R"({"node_scores": {"A0.0": 1, "A0.0": 2}})", "listed twice"},
      {R"({"node_scores": [1]})", "must map each name to a number"},
      {R"({"level": "neuron", "node_scores": {"L0.1": 1}})", "NAME_scores.pt"},
      {R"({"neuron_scores": [[1, 2, 3, 4], [5, 6, 7, 8]]})", "`levels: neuron`"},
      {eap_ig("", R"("m0->m1": {"score": NaN})"), R"("m0->m1" is missing, NaN or infinite)"},
      {eap_ig("", R"("m0->m1": {"score": "1"})"), "not a number"},
      {eap_ig("", R"("m0->m1": {"score": 0})"), "every score is 0"},
      {R"({"cfg": {"n_layers": 12, "n_heads": 12, "d_model": 768}})",
       "12 layers of 12 heads and d_model 768; this one has 2 layers of 3 heads and d_model 8"},
      {R"({"cfg": {"n_layers": 2, "n_heads": 3, "parallel_attn_mlp": true}})", "2 parallel layers"},
      {R"({"cfg": {"n_layers": 2, "n_heads": 3, "d_model": 9}})", "another model"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(input_error([&] { scores(text); }), AllOf(HasSubstr("c.json: "), HasSubstr(cause))) << text;
  }
}

TEST_F(CircuitFile, NeuronsAreListedByNameAndScoredCompactly) {
  const Circuit listed = circuit(R"({"neurons": ["m1.n2", "m0.n0"]})");
  EXPECT_EQ(listed, Circuit::of_neurons(kGraph, {true, false, false, false, false, false, true, false}));
  write_graph_json(path(), kModel, nullptr, &listed);
  EXPECT_EQ(read_circuit(path(), kModel), listed);

  const ModelShape llama{{.layers = 16, .heads = 32, .d_mlp = 8192}, 2048};
  const Scores many = random_neuron_scores(llama.graph, 3);
  write_graph_json(path(), llama, &many, nullptr);
  EXPECT_EQ(read_scores(path(), llama, Level::Neuron), many);
  EXPECT_NEAR(1.0 * graph_json_bytes(llama.graph, Level::Neuron) / std::filesystem::file_size(path()), 1,
              0.2);
}

TEST_F(CircuitFile, BadScoresOfNeuronsNameTheFileAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"neurons": ["m0.n1"]})", "`file:`"},
      {eap_ig("", R"("m0->m1": {"score": 1})"), "no neuron is scored"},
      {R"({"neuron_scores": [1, 2]})", "one list of numbers for each layer"},
      {R"({"neuron_scores": [[[1]]]})", "one list of numbers for each layer"},
      {R"({"neuron_scores": {"m0.n0": 1}})", "one list of numbers for each layer"},
      {R"({"neuron_scores": [[1]], "neuron_scores": [[1]]})", "given twice"},
      {R"({"neuron_scores": [[1, 2, 3, 4]]})", "this model has 2 MLPs of 4 neurons"},
      {R"({"neuron_scores": [[1, 2, 3, 4], [5, 6, 7]]})", "one with 3 numbers"},
      {R"({"neuron_scores": [[1, 2, 3, 4], [5, NaN, 7, 8]]})", R"("m1.n1" is missing)"},
      {R"({"neuron_scores": [[0, 0, 0, 0], [0, 0, 0, 0]]})", "score is 0"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(input_error([&] { scores(text, Level::Neuron); }),
                AllOf(HasSubstr("c.json: "), HasSubstr(cause)))
        << text;
  }
}

TEST_F(CircuitFile, ADamagedFileIsReadOrRefused) {
  const std::string whole = eap_ig(R"("m0": {"in_graph": true, "score": NaN})",
                                   R"("m0->a1.h1<q>": {"score": -2, "in_graph": true})");
  Random random(5);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial)
    refused += static_cast<int>(input_error([&] { circuit(testing::mutated(whole, random)); }) != "no error");
  EXPECT_THAT(refused, AllOf(::testing::Gt(100), ::testing::Lt(500)));
}

}  // namespace
}  // namespace circuitsweep
