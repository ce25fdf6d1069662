#pragma once

// The tables of one call to kernels::Mix.

#include <cstdint>
#include <vector>

#include "kernels/mix.h"

namespace circuitsweep::engine {

struct MixList {
  std::vector<kernels::MixTerm> terms;
  std::vector<kernels::MixJob> jobs;
  std::int32_t rows = 0;  // the most of any job

  // In ascending order.
  std::vector<std::int32_t> slots_at_every_row() const;
  // One piece for each job.
  std::vector<kernels::MixPiece> whole_jobs() const;
  // Pieces that go through the slots in equal batches of at most `batch`. Reorders each job's terms to suit.
  std::vector<kernels::MixPiece> cut_by_slots(int batch);
};

}  // namespace circuitsweep::engine
