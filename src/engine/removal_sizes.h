#pragma once

// How much Engine::measure_removals takes on at once, and the memory that it needs, without weights.

#include <cstddef>
#include <span>

#include "circuitsweep/architecture.h"
#include "circuitsweep/device.h"
#include "circuitsweep/pair.h"

namespace circuitsweep::engine {

struct RemovalTuning {
  int block_pairs;    // the most in a block
  int fewest_blocks;  // so that a small job can use this many ranks
  int streams;        // the most final streams of one call, which share one product with the unembedding
  int call_streams;   // a call's fixed cost, which is mostly that of reading weights, in final streams
};

constexpr RemovalTuning removal_tuning(DeviceKind device) {
  if (device == DeviceKind::Cpu)
    return {.block_pairs = 16, .fewest_blocks = 2, .streams = 256, .call_streams = 40};
  return {.block_pairs = 128, .fewest_blocks = 1, .streams = 1024, .call_streams = 512};
}

struct RemovalMemory {
  std::size_t kept_bytes = 0;     // of the RemovalBlock, with its reference runs
  std::size_t working_bytes = 0;  // which an engine's blocks share
  bool fits = true;               // whether any circuit's pass stays within Tuning::pass_bytes
};
RemovalMemory removal_memory(const Architecture& model, DeviceKind device, std::span<const Pair> block);

}  // namespace circuitsweep::engine
