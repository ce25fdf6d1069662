#pragma once

#include <algorithm>
#include <cstdint>

#include "circuitsweep/architecture.h"
#include "circuitsweep/device.h"

namespace circuitsweep::engine {

// How much work the engine takes on at once. These sizes decide the last bits of results, so they follow from
// the kind of device and the model, and never from free memory. A single pair may exceed any of them.
struct Tuning {
  // The limits of a block. Stored results depend on them (blocks.cpp).
  std::int64_t block_pairs;
  std::int64_t block_rows;
  std::int64_t block_bytes;  // of its reference runs
  // The limits of one patched or gradient pass.
  std::int64_t pass_rows;
  std::int64_t pass_bytes;  // of its buffers
  std::int64_t pass_circuits;
  std::int64_t score_rows;    // the rows in each product of differences and gradients (edge_products.h)
  std::int64_t score_splits;  // the most such products in one call
  // If a layer's q, k and v inputs hold this fraction of their possible terms, a matrix product sums them.
  double dense_fraction;
  // Mix reads this many slots at a time for all the sums of a row. With 0, it takes each sum by itself.
  int mix_slots;
  // About how many rows a microbatch of a training's step has (discover/microbatches.h).
  std::int64_t microbatch_rows;

  // The most rows that one pass may take, if its buffers need `bytes` for `rows` rows.
  std::int64_t rows_in_pass(std::int64_t bytes, std::int64_t rows) const {
    return std::clamp<std::int64_t>(pass_bytes * rows / bytes, 1, pass_rows);
  }
};

// Matrix products are near their peak rate from about 300 rows on. With one circuit per pass, a circuit's
// bits do not depend on the other circuits of a job.
inline constexpr Tuning kCpuTuning{.block_pairs = 128,
                                   .block_rows = 1024,
                                   .block_bytes = 384 << 20,
                                   .pass_rows = 640,
                                   .pass_bytes = 768 << 20,
                                   .pass_circuits = 1,
                                   .score_rows = 8,
                                   .score_splits = 16,
                                   .dense_fraction = 0.45,
                                   .mix_slots = 48,
                                   .microbatch_rows = 72};

inline constexpr Tuning kCudaTuning{.block_pairs = 512,
                                    .block_rows = 16384,
                                    .block_bytes = 1800 << 20,
                                    .pass_rows = 16384,
                                    .pass_bytes = std::int64_t{8} << 30,
                                    .pass_circuits = 32,
                                    .score_rows = 16,
                                    .score_splits = 64,
                                    .dense_fraction = 0.06,
                                    .mix_slots = 0,
                                    .microbatch_rows = 1024};

// On a GPU, a pass's memory grows with the model's width, so that a small model runs on a small card.
inline Tuning tuning_for(DeviceKind device, const Architecture& model) {
  if (device == DeviceKind::Cpu) return kCpuTuning;
  constexpr std::int64_t kBytesPerColumn = 2 << 20;
  Tuning tuning = kCudaTuning;
  tuning.pass_bytes = std::min(tuning.pass_bytes, kBytesPerColumn * model.d_model);
  return tuning;
}

}  // namespace circuitsweep::engine
