#pragma once

#include <memory>
#include <span>
#include <vector>

#include "circuitsweep/engine.h"
#include "engine/forward.h"

namespace circuitsweep::engine {

// What a run leaves for others to differ from. Heads are kept d_head wide, and an MLP's output is what the
// stream gains across it.
struct Activations {
  Activations(Arena& arena, const Architecture& model, std::int64_t rows);
  static Activations allocate(const Context& context, std::int64_t rows, const at::TensorOptions& options);

  Tensor stream;     // [2 · layers + 1, rows, d_model], numbered as in forward.h
  Tensor qkv;        // [layers, rows, qkv_width], after any norm and rotation
  Tensor z;          // [layers, rows, z_width]
  Tensor head_sums;  // [layers, rows, d_model] where post-attention norms read them, else undefined
  std::shared_ptr<const Tensor> bytes;
};

// The buffers that a run needs beside its Activations.
struct PlainScratch {
  PlainScratch(Arena& arena, const Architecture& model, std::int64_t rows);
  LayerBuffers layer(const Activations& kept, int layer) const;

  LayerScratch operands;
  Tensor product;
  Tensor hidden;
};

}  // namespace circuitsweep::engine

struct circuitsweep::ReferenceRuns {
  std::vector<Pair> pairs;
  engine::RowsByPrompt clean_rows;
  engine::RowsByPrompt corrupted_rows;
  engine::Activations activations;
};

namespace circuitsweep::engine {

Reference run_reference(Context& context, std::span<const Pair> block);

HostActivations to_host(const Context& context, const ReferenceRuns& reference);
HostActivations blank_activations(const Context& context, std::span<const Pair> block);
Reference adopt(const Context& context, std::span<const Pair> block, const HostActivations& filled);

// out [prompts, d_model] = the final stream at each prompt's last token
void gather_final(Context& context, const Activations& run, const RowsByPrompt& prompts, const Tensor& out);

}  // namespace circuitsweep::engine
