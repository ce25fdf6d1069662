#include "support/tiny.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "base/random.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

constexpr Token kFirstWord = kTinyBos + 1;
constexpr int kWords = kTinyVocab - kFirstWord;

int between(Random& random, int least, int most) {
  return least + static_cast<int>(random.below(most - least + 1));
}

std::vector<Token> random_prompt(Random& random, int length, bool bos) {
  std::vector<Token> prompt(length);
  for (Token& token : prompt) token = kFirstWord + between(random, 0, kWords - 1);
  if (bos) prompt[0] = kTinyBos;
  return prompt;
}

int first_difference(Random& random, const PairRecipe& recipe, std::size_t index, int length) {
  switch (recipe.difference == Difference::Mixed ? static_cast<Difference>(index % 3) : recipe.difference) {
    case Difference::Early:
      return recipe.bos ? 1 : 0;
    case Difference::Late:
      return between(random, length / 2, length - 2);
    default:
      return length - 1;
  }
}

// The token at `first` changes, and about a third of the later ones.
std::vector<Token> corrupt(Random& random, std::vector<Token> prompt, int first) {
  for (int i = first; i < std::ssize(prompt); ++i) {
    if (i == first || random.below(3) == 0)
      prompt[i] = kFirstWord + (prompt[i] - kFirstWord + between(random, 1, kWords - 1)) % kWords;
  }
  return prompt;
}

void draw_answers(Random& random, Pair& pair) {
  std::vector<Token> words(kWords);
  std::ranges::iota(words, kFirstWord);
  random.shuffle(words);
  pair.correct.assign(words.begin(), words.begin() + between(random, 1, 3));
  pair.incorrect.assign(words.end() - between(random, 1, 3), words.end());
}

}  // namespace

std::filesystem::path tiny_folder(std::string_view family) {
  return source_path("tests/fixtures/tiny") / family;
}

std::vector<Pair> random_pairs(const PairRecipe& recipe) {
  Random random(recipe.seed);
  std::vector<Pair> pairs(recipe.count);
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    Pair& pair = pairs[index];
    const int length = between(random, recipe.min_length, recipe.max_length);
    pair.clean = random_prompt(random, length, recipe.bos);
    if (recipe.shared_starts && index > 0 && index % 2 == 0) {
      const int most = std::min(length, static_cast<int>(pairs[0].clean.size()));
      std::copy_n(pairs[0].clean.begin(), between(random, 2, most), pair.clean.begin());
    }
    const int changed = first_difference(random, recipe, index, length);
    pair.corrupted = corrupt(random, pair.clean, changed);
    draw_answers(random, pair);
    pair.has_bos = recipe.bos;
    if (recipe.groups > 0) pair.group = "g" + std::to_string(index % recipe.groups);
    pair.positions = {{"changed", changed}, {"middle", length / 2}, {"end", length - 1}};
    pair.row = static_cast<std::int64_t>(index);
  }
  return pairs;
}

Circuit random_edge_circuit(const Graph& graph, double density, std::uint64_t seed) {
  Random random(seed);
  std::vector<bool> edges(graph.entries());
  for (int destination = 0; destination < graph.destinations(); ++destination) {
    for (int source = 0; source < graph.reach(destination); ++source)
      edges[graph.entry(source, destination)] = random.uniform() < density;
  }
  return Circuit::of_edges(graph, std::move(edges));
}

Circuit random_node_circuit(const Graph& graph, double density, std::uint64_t seed, bool named_positions) {
  Random random(seed);
  std::vector<bool> nodes(graph.sources());
  Circuit::Positions positions;
  for (int node = Graph::kInput + 1; node < graph.sources(); ++node) {
    nodes[node] = random.uniform() < density;
    if (!nodes[node] || !named_positions || random.below(2) == 0) continue;
    std::vector<std::string> names(kTinyPositions.begin(), kTinyPositions.end());
    random.shuffle(names);
    names.resize(between(random, 1, 2));
    positions[node] = names;
  }
  return Circuit::of_nodes(graph, std::move(nodes), std::move(positions));
}

Circuit random_neuron_circuit(const Graph& graph, double density, std::uint64_t seed) {
  Random random(seed);
  std::vector<bool> neurons(graph.neurons());
  std::ranges::generate(neurons, [&] { return random.uniform() < density; });
  return Circuit::of_neurons(graph, std::move(neurons));
}

Circuit with_edges(const Circuit& circuit, const std::vector<Edge>& edges, bool held) {
  std::vector<bool> mask = circuit.edges();
  for (const Edge& edge : edges) mask[circuit.graph().entry(edge.source, edge.destination)] = held;
  return Circuit::of_edges(circuit.graph(), std::move(mask));
}

}  // namespace circuitsweep::testing
