#pragma once

#include <cstdint>
#include <vector>

#include "engine/readout.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {

// Collects each pair's metric and gradients from the batches of a masked run, in which no two pairs share a
// row.
class MaskedResults {
 public:
  static constexpr std::int64_t kNoColumn = -1;  // the member's gradient is 0

  // `columns` says where each listed member is in a row's gradients.
  MaskedResults(Context& context, const ReferenceRuns& reference, Metric metric,
                std::vector<std::int64_t> columns);

  // Reads the metric from the streams at a batch's last rows, and writes its gradient to `d_final`.
  Tensor measure(const TokenBatch& batch, const Tensor& final, const Tensor& d_final);
  // `values` come from measure(), and `gradients` has a row for each of the batch's.
  void add(const TokenBatch& batch, const Tensor& values, const Tensor& gradients);

  void append_to(MaskedRun& run) &&;

 private:
  Context& context_;
  const ReferenceRuns& reference_;
  Readout readout_;
  std::vector<std::int64_t> columns_;
  std::vector<double> by_target_;
  std::vector<std::vector<float>> gradients_;  // [pair][listed member]
};

}  // namespace circuitsweep::engine
