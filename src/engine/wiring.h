#pragma once

// The order of a model's sublayers, and where each of them reads and writes the residual stream. Reference
// runs, constant streams, patched passes and gradient passes all follow `sublayers`. Which edges exist is
// said by Graph::reach, and the schedule follows that.

#include <compare>
#include <optional>
#include <vector>

#include "circuitsweep/graph.h"

namespace circuitsweep::engine {

inline int qkv_width(const Architecture& model) { return (model.heads + 2 * model.kv_heads) * model.d_head; }
inline int z_width(const Architecture& model) { return model.heads * model.d_head; }
inline int hidden_width(const Architecture& model) { return model.gated_mlp ? 2 * model.d_mlp : model.d_mlp; }

// A point along the residual stream. Depth 0 holds the embedding, and each sublayer adds one.
struct Depth {
  int index = 0;

  static Depth embedding() { return {0}; }
  static Depth before_layer(int layer) { return {2 * layer}; }
  static Depth last(const Architecture& model) { return before_layer(model.layers); }  // the logits read it
  static int count(const Architecture& model) { return last(model).index + 1; }

  Depth next() const { return {index + 1}; }
  // The stream at this depth is the sum of the outputs of the sources [0, sources(graph)).
  int sources(const Graph& graph) const {
    return index % 2 == 0 ? graph.head(index / 2, 0) : graph.mlp(index / 2);
  }

  auto operator<=>(const Depth&) const = default;
};

// A layer's attention or its MLP: stream[after] = stream[before] + f(stream[input]).
struct Sublayer {
  enum class Kind { Attention, Mlp };

  Kind kind;
  int layer;
  Depth input;  // `before`, except for the MLP of a parallel block
  Depth before;
  Depth after;

  static Sublayer attention(int layer) {
    const Depth before = Depth::before_layer(layer);
    return {
        .kind = Kind::Attention, .layer = layer, .input = before, .before = before, .after = before.next()};
  }
  static Sublayer mlp(const Architecture& model, int layer) {
    const Sublayer heads = attention(layer);
    return {.kind = Kind::Mlp,
            .layer = layer,
            .input = model.parallel_block ? heads.before : heads.after,
            .before = heads.after,
            .after = heads.after.next()};
  }

  int index() const { return before.index; }  // in sublayers(model)
};

inline std::vector<Sublayer> sublayers(const Architecture& model) {
  std::vector<Sublayer> all;
  for (int layer = 0; layer < model.layers; ++layer)
    all.insert(all.end(), {Sublayer::attention(layer), Sublayer::mlp(model, layer)});
  return all;
}

// The sublayer whose output is added at `depth`. No sublayer writes the embedding.
inline std::optional<Sublayer> writer_of(const Architecture& model, Depth depth) {
  if (depth == Depth::embedding()) return std::nullopt;
  return sublayers(model)[depth.index - 1];
}

}  // namespace circuitsweep::engine
