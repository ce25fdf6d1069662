#pragma once

// Every edge's Σ_tokens Δ_source · gradient_destination, as matrix products. The differences and the
// gradients are expanded to their full width for one tile of tokens at a time, and the gradients also one
// layer at a time. A tile is cut into splits, each of which takes one product, so that several threads have
// work.

#include <cstdint>

#include "engine/gradients.h"

namespace circuitsweep::engine {

struct ExpansionBuffers {
  ExpansionBuffers(Arena& arena, const Architecture& model, const Tuning& tuning, std::int64_t rows);

  std::int64_t split_rows;
  std::int64_t splits;  // a tile has splits · split_rows rows

  Tensor narrow;  // [tile, 3 · z_width]: Δz, or the linear terms
  Tensor wide;  // [3 · heads, tile, d_model]: their products before conversion to bfloat16; empty in float32
  Tensor deltas;     // [sources, tile, d_model]
  Tensor gradients;  // [a layer's destinations and the logits, tile, d_model]
  // [layers, splits, sources, a layer's destinations] in float32. The last axis is padded to 16 bytes, which
  // cuBLAS's fast kernels need.
  Tensor products;
};

// Adds to `total`, [sources, destinations] in float64, the products of the sources whose outputs are added at
// the depths from work.path.depth to `last`. Entries that are not edges get meaningless values.
void add_edge_products(Context& context, const GradientWork& work, Depth last,
                       const ExpansionBuffers& buffers, const Tensor& total);

}  // namespace circuitsweep::engine
