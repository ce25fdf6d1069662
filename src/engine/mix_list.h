#pragma once

// The tables of one call to kernels::Mix.

#include <cstdint>
#include <vector>

#include "kernels/mix.h"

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
  std::int32_t rows = 0;  // the most of any job

  // One group, whose pieces go through the slots in equal batches of at most `batch`; this reorders each
  // job's terms. With a batch of 0, each job is a group of one piece.
  MixGroups group(int batch);
};

}  // namespace circuitsweep::engine
