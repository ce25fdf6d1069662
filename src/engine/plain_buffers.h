#pragma once

// The memory of a plain pass: one in which every edge is live, so that the sublayers run as they do in a
// reference run, and of which only the final stream is wanted. Maps and neuron-level circuits take such
// passes.

#include <cstdint>
#include <vector>

#include "engine/reference.h"

namespace circuitsweep::engine {

struct PlainBuffers {
  PlainBuffers(Arena& arena, const Architecture& model, std::int64_t rows)
      : scratch(arena, model, rows),
        streams(arena.matrices(2, rows, model.d_model)),
        qkv(arena.matrix(rows, qkv_width(model))) {}

  // The depths take turns in two matrices. That keeps a parallel block's input until its MLP has read it.
  const Tensor& stream(Depth depth) const { return streams[depth.index % 2]; }

  SublayerBuffers of(const Sublayer& sublayer) const {
    const bool attends = sublayer.kind == Sublayer::Kind::Attention;
    return {.input = stream(sublayer.input),
            .normalised = scratch.operands.normalised,
            .projected = attends ? qkv : scratch.hidden,
            .qkv = qkv,
            .inner = attends ? scratch.operands.z : scratch.operands.activated,
            .product = scratch.product,
            .before = stream(sublayer.before),
            .after = stream(sublayer.after)};
  }

  RunScratch scratch;
  std::vector<Tensor> streams;
  Tensor qkv;
};

}  // namespace circuitsweep::engine
