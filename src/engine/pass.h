#pragma once

// What a sublayer's steps work on: the tokens of a pass, and its buffers.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/context.h"
#include "engine/packing.h"

namespace circuitsweep::engine {

// The tables of a Packing, on the device.
struct Tokens {
  static Tokens of(const Context& context, const Packing& packing) {
    return {.rows = packing.rows(),
            .last_rows = packing.last_rows,
            .longest = packing.longest,
            .prompts = context.table(packing.prompts),
            .places = context.table(packing.places),
            .positions = context.table(packing.by_row([](int, int position) { return position; }))};
  }

  // For a pass that does not attend.
  static Tokens at_positions(const Context& context, const std::vector<std::int32_t>& positions) {
    return {.rows = static_cast<int>(positions.size()),
            .longest = std::ranges::max(positions) + 1,
            .positions = context.table(positions)};
  }

  int rows = 0;
  int last_rows = 0;
  int longest = 0;
  Table<kernels::RowPrompt> prompts;
  Table<kernels::TokenPlace> places;
  RowTable positions;  // by row
};

// The rows that a pass computes.
struct Pass {
  const Tokens& tokens;
  int copies = 1;   // independent runs of those tokens, interleaved: token t of copy c is row t · copies + c
  Tensor base_qkv;  // [layers, base rows, qkv_width]: the keys and values of tokens that are not computed

  int rows() const { return tokens.rows * copies; }
  int last_rows() const { return tokens.last_rows * copies; }
  // How many rows need a sublayer's output. In the last layer, only those at last tokens reach the logits.
  int outputs(const Architecture& model, const Sublayer& sublayer) const {
    return sublayer.layer + 1 < model.layers ? rows() : last_rows();
  }
};

// What one sublayer reads and writes, in the order of its steps. Each tensor is [rows, width]. A caller
// points those that it needs later at memory that lasts, and the others at scratch.
struct SublayerBuffers {
  Tensor input;       // the stream at Sublayer::input
  Tensor normalised;  // in the operand type
  Tensor projected;   // normalised × the first matrix, before its bias
  Tensor qkv;         // attention alone: q, k and v as attention reads them; may be `projected`
  Tensor z;           // attention alone, and optional: `inner` in float32
  Tensor inner;       // z or the MLP's activations, in the operand type
  Tensor product;     // inner × the second matrix; afterwards, the input of any post-norm
  Tensor before;
  Tensor after;
  const SublayerWeights* weights = nullptr;  // optional: some of an MLP's neurons, in place of all
};

// The most rows in a pass whose memory is Buffers(arena, model, rows), unless a single prompt has more.
template <class Buffers>
std::int64_t rows_in_pass(const Architecture& model, const Tuning& tuning) {
  constexpr std::int64_t kSampleRows = 64;
  return tuning.rows_in_pass(measure<Buffers>(at::kFloat, model, kSampleRows), kSampleRows);
}

// Scratch for the operands of a layer's matrix products.
struct Operands {
  Operands(Arena& arena, const Architecture& model, std::int64_t rows)
      : normalised(arena.matrix(rows, model.d_model, arena.operand())),
        z(arena.matrix(rows, z_width(model), arena.operand())),
        activated(arena.matrix(rows, model.d_mlp, arena.operand())) {}

  Tensor normalised;
  Tensor z;
  Tensor activated;
};

}  // namespace circuitsweep::engine
