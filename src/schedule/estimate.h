#pragma once

#include <cstddef>
#include <cstdint>

#include "schedule/work.h"

namespace circuitsweep {

// The reference runs that a rank keeps in memory between attribution and evaluation. Reading them back
// from a cache can cost less than touching fresh memory.
// A GPU gives them a quarter of its `memory`.
inline std::size_t held_reference_bytes(const Inputs& inputs, std::uint64_t memory) {
  if (inputs.device == DeviceKind::Cuda) return memory / 4;
  return inputs.job.cache ? 250'000'000 : 1'000'000'000;
}

// Of each kind that rank 0 keeps for reuse while it writes the tables.
inline constexpr std::size_t kHeldResampleBytes = std::size_t{64} << 20;

// What the work will take, worked out without weights. Sizes are in bytes.
struct Demand {
  std::size_t units = 0;
  double exact_flops = 0;        // part of `flops`
  std::size_t exact_runs = 0;    // one for each example and each member knocked out
  double flops = 0;              // with every block's reference runs computed once
  double reference_flops = 0;    // the part of that which a warm cache saves
  std::uint64_t references = 0;  // of every block: what a cache would hold
  // At the peak:
  std::uint64_t weights = 0;  // which the CPU ranks of a node share
  std::uint64_t per_rank = 0;

  std::uint64_t node_memory(int ranks) const { return weights + per_rank * ranks; }
};

Demand estimate_demand(const Plan& plan, const Work& work, const RoundLimits& limits);

// Throws InputError, with the bytes needed and available, where the work cannot fit a node.
void check_fit(const Demand& demand, const RoundLimits& limits);

}  // namespace circuitsweep
