#pragma once

// Σ_tokens Δ_source · gradient_destination for every edge. Both are expanded to full width a tile of
// tokens at a time, and the gradients a layer at a time too.

#include <cstdint>

#include "engine/gradients.h"

namespace circuitsweep::engine {

struct ExpansionBuffers {
  ExpansionBuffers(Arena& arena, const Architecture& model, const Tuning& tuning, std::int64_t rows);

  std::int64_t split_rows;
  std::int64_t splits;  // a tile is splits · split_rows rows

  Tensor narrow;     // [tile, 3 · z_width]: Δz, or the linear terms
  Tensor wide;       // [3 · heads, tile, d_model]: their products, on the way to bfloat16
  Tensor deltas;     // [sources, tile, d_model]
  Tensor gradients;  // [a layer's destinations and the logits, tile, d_model]
  Tensor products;   // [splits, sources, destinations] in float32
};

// Adds to `total`, [sources, destinations] in float64, for the sources of some sublayers (numbered as in
// Path). Entries that are not edges get values of no meaning.
void add_edge_products(Context& context, const Part& part, const DestinationGradients& gradients, int steps,
                       Range sublayers, const ExpansionBuffers& buffers, const Tensor& total);

}  // namespace circuitsweep::engine
