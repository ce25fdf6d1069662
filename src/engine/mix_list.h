#pragma once

// The tables of one call to kernels::Mix.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/portable/mix.h"

namespace circuitsweep::engine {

struct MixGroups {
  std::vector<kernels::MixPiece> pieces;
  int jobs_each = 1;
  int pieces_each = 1;
  std::vector<std::int32_t> prefetched;  // slots, in ascending order
};

struct MixList {
  std::vector<kernels::MixTerm> terms;
  std::vector<kernels::MixJob> jobs;

  // Makes all jobs one group, whose pieces go through the slots in equal rounds of at most `slots_at_once`.
  // This reorders each job's terms. If `slots_at_once` is 0, each job is instead a group of one piece.
  MixGroups group(int slots_at_once);
};

// The rows of a grid that covers every job's rows.
template <class Job>
std::int32_t rows_of_jobs(const std::vector<Job>& jobs) {
  std::int32_t end = 0;
  for (const Job& job : jobs) end = std::max(end, job.rows.end());
  return end;
}

}  // namespace circuitsweep::engine
