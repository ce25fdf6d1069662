#pragma once

#include <cstdint>

#include "circuitsweep/device.h"

namespace circuitsweep::engine {

// How much the engine takes on at once. These shape results in their last bits, so they follow from the
// kind of device alone and never from its free memory. A single pair may exceed any of them.
struct Tuning {
  std::int64_t block_pairs;
  std::int64_t block_rows;
  std::int64_t block_bytes;     // of a block's reference runs
  std::int64_t pass_rows;       // of one patched or gradient pass
  std::int64_t pass_bytes;      // of its buffers
  std::int64_t batch_circuits;  // that share a pass
  std::int64_t score_rows;      // in each of the products that give attribution scores
  std::int64_t score_splits;    // such products at once
  double dense_share;  // of a layer's possible terms, from which its q, k and v inputs are a matrix product
  int mix_slots;       // that a task sums at a time for all of a row's destinations; 0 gives each a task
};

// Matrix products are near their peak from about 300 rows on. One circuit a pass keeps a cell's bits its own.
inline constexpr Tuning kCpuTuning{.block_pairs = 128,
                                   .block_rows = 1024,
                                   .block_bytes = 384 << 20,
                                   .pass_rows = 640,
                                   .pass_bytes = 768 << 20,
                                   .batch_circuits = 1,
                                   .score_rows = 8,
                                   .score_splits = 16,
                                   .dense_share = 0.45,
                                   .mix_slots = 48};

// Pinned memory comes in powers of two, so a block stays under one.
inline constexpr Tuning kCudaTuning{.block_pairs = 512,
                                    .block_rows = 16384,
                                    .block_bytes = 1800 << 20,
                                    .pass_rows = 16384,
                                    .pass_bytes = std::int64_t{8} << 30,
                                    .batch_circuits = 32,
                                    .score_rows = 16,
                                    .score_splits = 64,
                                    .dense_share = 0.06,
                                    .mix_slots = 0};

inline const Tuning& tuning_for(DeviceKind device) {
  return device == DeviceKind::Cuda ? kCudaTuning : kCpuTuning;
}

}  // namespace circuitsweep::engine
