// Reads the edge lists of Edge-Pruning and ACDC, and gives their edges EAP-IG's names.
#include <format>
#include <string>

#include "base/json.h"
#include "base/text.h"
#include "circuit/listing.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kMaxEdgeListBytes = 64 << 20;  // These files are parsed into a document.
constexpr std::string_view kAcdcInput = "blocks.0.hook_resid_pre";

Json edge_document(std::string_view text) {
  if (text.size() > kMaxEdgeListBytes)
    throw InputError(std::format("an edge list longer than the limit of {} bytes", kMaxEdgeListBytes));
  return parse_json(text, "the edge list");
}

// Turns "head.2.1" into "a2.h1", and "mlp.0" into "m0". An unknown name is left for the graph to refuse.
std::string plain_node(std::string_view name) {
  if (name == "tok_embeds" || name == kAcdcInput) return "input";
  if (name == "resid_post") return "logits";
  if (name.starts_with("mlp.")) return std::format("m{}", name.substr(4));
  if (name.starts_with("head.")) return "a" + replace_all(name.substr(5), ".", ".h");
  return std::string(name);
}

Listing::Item edge_item(std::string_view from, std::string_view to, const ModelShape& model) {
  const bool key_or_value = to.ends_with(".k") || to.ends_with(".v");
  if (key_or_value && model.grouped_heads) {
    throw InputError(std::format(
        R"({} may be a query head or a shared key and value head of this model; list the edges as {{"edges": ["m0->a1.h0<v>"]}}, by query head)",
        quote(to)));
  }
  const std::string destination =
      key_or_value || to.ends_with(".q")
          ? std::format("{}<{}>", plain_node(to.substr(0, to.size() - 2)), to.back())
          : plain_node(to);
  return {.name = std::format("{}->{}", plain_node(from), destination), .in_graph = true};
}

std::string acdc_end(const Json& edge, const char* end) {
  if (!edge.contains(end) || !edge[end].is_string())
    throw InputError(R"(each of ACDC's edges needs the names "from" and "to")");
  return edge[end].get<std::string>();
}

}  // namespace

Listing edge_pruning_listing(std::string_view text, const ModelShape& model) {
  Listing listing{.edges = {.form = Listing::Form::Names}};
  bool has_embeddings = false;
  for (const Json& edge : edge_document(text)) {
    if (!edge.is_array() || edge.size() != 2 || !edge[0].is_string() || !edge[1].is_string()) {
      throw InputError(
          R"(expected an object with "nodes" or "edges", or Edge-Pruning's list of pairs such as ["m0", "a2.h1.v"])");
    }
    const auto from = edge[0].get<std::string>();
    has_embeddings = has_embeddings || from == "tok_embeds";
    // Here the position embedding reaches every node, whatever the circuit.
    if (from != "pos_embeds")
      listing.edges.items.push_back(edge_item(from, edge[1].get<std::string>(), model));
  }
  // Unless it is told to prune the embedding's edges, Edge-Pruning keeps them all and lists none.
  if (!has_embeddings) {
    throw InputError(
        R"(no edge leaves "tok_embeds", so the circuit would not see the prompt; if all such edges were kept, list them)");
  }
  return listing;
}

Listing acdc_listing(std::string_view text, const ModelShape& model) {
  const Json document = edge_document(text);
  const Json original = document.value("original", Json());
  const Json extra = document.value("extra", Json::array());
  if (!original.is_array() || !extra.is_array())
    throw InputError(R"(ACDC's "original" and "extra" must be lists of edges)");
  Listing listing{.edges = {.form = Listing::Form::Names}};
  for (const Json& edge : original)
    listing.edges.items.push_back(edge_item(acdc_end(edge, "from"), acdc_end(edge, "to"), model));
  // "extra" has the edges from the input, among others that lie inside a head or an MLP.
  for (const Json& edge : extra) {
    if (acdc_end(edge, "from") == kAcdcInput)
      listing.edges.items.push_back(edge_item(kAcdcInput, acdc_end(edge, "to"), model));
  }
  return listing;
}

}  // namespace circuitsweep
