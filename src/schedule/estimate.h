#pragma once

#include <cstddef>
#include <cstdint>

#include "schedule/work.h"

namespace circuitsweep {

// How much of the reference runs each rank keeps in memory between attribution and evaluation. It keeps less
// if the job has a cache, because reading them back can cost less than touching fresh memory.
inline std::size_t held_reference_bytes(const Inputs& inputs, std::uint64_t gpu_memory) {
  if (inputs.device == DeviceKind::Cuda) return gpu_memory / 4;
  return inputs.job.cache ? 250'000'000 : 1'000'000'000;
}

// The limit of each cache of bootstrap resamples that rank 0 keeps while it writes the tables.
inline constexpr std::size_t kHeldResampleBytes = std::size_t{64} << 20;

// What the work will take, worked out without weights. Sizes are in bytes.
struct CostEstimate {
  std::size_t units = 0;
  double exact_flops = 0;        // part of `flops`
  std::size_t exact_runs = 0;    // one for each example and each member knocked out
  double flops = 0;              // with every block's reference runs computed once
  double reference_flops = 0;    // the part of `flops` that a warm cache saves
  std::uint64_t references = 0;  // the size of every block's reference runs, which a cache would hold
  // These two are for the round that needs the most memory.
  std::uint64_t weights = 0;  // held once per node, or once per GPU
  std::uint64_t per_rank = 0;

  std::uint64_t node_memory(int ranks) const { return weights + per_rank * ranks; }
};

CostEstimate estimate_cost(const Plan& plan, const Work& work, const RoundLimits& limits);

// Throws InputError, with the bytes needed and available, if the work cannot fit a node.
void check_fit(const CostEstimate& cost, const RoundLimits& limits);

}  // namespace circuitsweep
