#pragma once

// The clean and the corrupted run of a block, which every circuit and method on its pairs starts from.

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "circuitsweep/engine.h"
#include "engine/pair_checks.h"
#include "engine/pass.h"

namespace circuitsweep::engine {

// What is kept of a run, so that other runs can be computed as differences from it. A head's output is kept
// as its z, which is only d_head wide. An MLP's output is what the stream gains across it.
struct Activations {
  Activations(Arena& arena, const Architecture& model, std::int64_t rows);
  static Activations allocate(const Context& context, std::int64_t rows, at::Device device);

  Tensor stream_at(Depth depth) const { return stream[depth.index]; }

  Tensor stream;     // [depths, rows, d_model]
  Tensor qkv;        // [layers, rows, qkv_width], after any norm and rotation
  Tensor z;          // [layers, rows, z_width]
  Tensor head_sums;  // [layers, rows, d_model]: the inputs of post-attention norms, or undefined
  std::shared_ptr<const Tensor> bytes;
};

// The buffers that a run needs beside its Activations.
struct RunScratch {
  RunScratch(Arena& arena, const Architecture& model, std::int64_t rows);
  SublayerBuffers buffers(const Activations& kept, const Sublayer& sublayer) const;

  Operands operands;
  Tensor product;
  Tensor hidden;
};

}  // namespace circuitsweep::engine

struct circuitsweep::ReferenceRuns : engine::TargetRows {
  engine::Activations activations;
  at::Tensor weights;  // the bytes of the weights that made the runs
  // The same pairs' runs through their answers, if runs_for (answer_runs.h) has made them. Engines on several
  // threads may share a Reference.
  mutable std::atomic<Reference> with_answers = {};
};

namespace circuitsweep::engine {

// The most rows that a block's reference runs should have.
std::int64_t block_row_limit(const Architecture& model, const Tuning& tuning);

// The runs of the targets that `metrics` read.
Reference run_reference(Context& context, std::span<const Pair> block, std::span<const Metric> metrics = {});

// out [prompts, d_model] = the final stream at each prompt's last token
void gather_final(Context& context, const Activations& run, const RowsByPrompt& prompts, const Tensor& out);

}  // namespace circuitsweep::engine
