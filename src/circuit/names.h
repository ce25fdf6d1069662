#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "circuitsweep/circuit.h"
#include "circuitsweep/named.h"

namespace circuitsweep {

inline constexpr auto kLevels = std::to_array<Named<Level>>({
    {"edge", Level::Edge},
    {"node", Level::Node},
    {"neuron", Level::Neuron},
});

// Names are those of EAP-IG and MIB.
std::string node_name(const Graph& graph, int source);                         // input, a9.h9, m0
std::string destination_name(const Graph& graph, int destination);             // a9.h9<q>, m0, logits
std::string edge_name(const Graph& graph, Edge edge);                          // m0->a9.h9<q>
std::string neuron_name(const Graph& graph, std::size_t neuron);               // m3.n1207, which is our own
std::string member_name(const Graph& graph, Level level, std::size_t member);  // one of the above

// Each returns an empty optional if the graph has nothing of that name.
std::optional<int> find_node(const Graph& graph, std::string_view name);
std::optional<int> find_circuitkit_node(const Graph& graph, std::string_view name);  // A9.9, MLP 0
std::optional<int> find_destination(const Graph& graph, std::string_view name);
std::optional<Edge> find_edge(const Graph& graph, std::string_view name);
std::optional<std::size_t> find_neuron(const Graph& graph, std::string_view name);

std::string describe(const Graph& graph);  // "12 layers of 12 heads"

}  // namespace circuitsweep
