#pragma once

// Measures what a circuit loses as the edges into one destination are removed in turn. A search asks this
// thousands of times, so a block keeps its batch and its clean logits. The circuits of a call share a pass,
// in which they borrow the nodes that they have in common, and they share one product with the unembedding.

#include <vector>

#include "engine/readout.h"
#include "engine/removal_schedules.h"
#include "engine/token_batch.h"

class circuitsweep::RemovalRuns {
 public:
  RemovalRuns(engine::Context& context, Reference reference);

  bool belongs_to(const engine::Context& context) const { return &context == &context_; }
  // Engine::measure_removals
  std::vector<double> measure(const Circuit& circuit, const Removals& removals);

 private:
  void run_passes(const engine::RemovalSchedules& schedules, const at::Tensor& finals);

  engine::Context& context_;
  Reference reference_;
  engine::TokenBatch batch_;
  engine::RowTable end_rows_;
  engine::Readout readout_;
};
