#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "schedule/work.h"

namespace circuitsweep {

// How much of the reference runs a CPU rank keeps in memory between attribution and evaluation. It keeps less
// if the job has a cache, because reading them back can cost less than touching fresh memory.
inline std::size_t held_reference_bytes(const Job& job) { return job.cache ? 250'000'000 : 1'000'000'000; }

// The limit of each cache of bootstrap resamples that rank 0 keeps while it writes the tables.
inline constexpr std::size_t kHeldResampleBytes = std::size_t{64} << 20;

// What the work will take, worked out without weights. Sizes are in bytes.
struct CostEstimate {
  std::size_t units = 0;
  double exact_flops = 0;      // part of `flops`
  std::size_t exact_runs = 0;  // one for each example and each member knocked out
  double map_flops = 0;        // part of `flops`
  std::size_t trainings = 0;   // part of `units`
  double training_flops = 0;  // part of `flops`, with what the ranks that wait for a training could have done
  double flops = 0;           // with every block's reference runs computed once
  double reference_flops = 0;    // the part of `flops` that a warm cache saves
  std::uint64_t references = 0;  // the size of every block's reference runs, which a cache would hold
  // These three are for the round that needs the most memory.
  std::uint64_t weights = 0;        // held once per node, or once per GPU
  std::uint64_t per_rank = 0;       // on a GPU, with the reference runs of only one block
  std::uint64_t largest_block = 0;  // of reference runs

  std::uint64_t node_memory(int ranks) const { return weights + per_rank * ranks; }
};

CostEstimate estimate_cost(const Plan& plan, const Work& work, const RoundLimits& limits);

// Cuts the work into rounds, which are as small as they can be if larger ones would not fit the memory.
Work cut_to_fit(const Plan& plan, const Backlog& backlog, RoundLimits limits);

// How much of the reference runs each rank keeps. On a GPU, that follows from the memory that the work
// leaves.
std::size_t held_reference_bytes(const Plan& plan, const Work& work);

// Says how many bytes are needed and how many are available, if the work cannot fit a node. Otherwise empty.
std::string shortfall(const CostEstimate& cost, const RoundLimits& limits);
// Throws the shortfall, with its remedies, as an InputError.
void check_fit(const CostEstimate& cost, const RoundLimits& limits);

}  // namespace circuitsweep
