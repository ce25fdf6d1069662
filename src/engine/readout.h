#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/backward_rules.h"
#include "engine/reference.h"

namespace circuitsweep::engine {

// Turns final streams into a block's metrics. Unless a metric needs the whole vocabulary, it takes only the
// answers' rows of the unembedding. Only one Readout at a time may use a context.
class Readout {
 public:
  // Given `shared_rows`, which is at least the block's pairs, one product unembeds up to that many streams.
  // Such a Readout keeps the clean logits in memory of its own, so several can take turns on one context.
  Readout(Context& context, const ReferenceRuns& reference, std::span<const Metric> metrics,
          std::optional<std::int64_t> shared_rows = {});

  static std::int64_t bytes(const Architecture& model, std::int64_t pairs, std::span<const Metric> metrics);

  // Gives [metrics, rows] on the device, for final streams [rows, d_model] whose pairs are listed in `pairs`.
  // If there is one metric, `gradient` may be given, and receives the gradient of sign · metric at those
  // streams.
  Tensor measure(const Tensor& final, const RowTable& pairs, const Tensor& gradient = {},
                 const BackwardRules& rules = {});
  // The same, with row i belonging to pair i.
  Tensor measure(const Tensor& final) { return measure(final, each_pair_); }

 private:
  // Some rows of the unembedding, with buffers for one chunk of rows of logits.
  struct Vocabulary {
    Vocabulary() = default;
    Vocabulary(Arena& arena, const Architecture& model, std::int64_t pairs, std::int64_t width,
               bool with_clean);

    Tensor normalised;
    Tensor logits;
    Tensor gradient;
    Tensor clean_logits;
    Tensor matrix;
    Table<kernels::Answer> answers;
  };

  void compute_logits(const Vocabulary& vocabulary, const Tensor& final, const Tensor& logits);
  void compute_logit_changes(const Tensor& final, const std::int32_t* pairs);  // into whole_.logits
  void measure_chunk(const Tensor& final, const std::int32_t* pairs, const Tensor& values,
                     const Tensor& gradient, const BackwardRules& rules);

  Context& context_;
  std::vector<Metric> metrics_;
  std::int64_t pairs_;
  std::int64_t chunk_rows_;
  std::int64_t most_answers_ = 0;
  RowTable each_pair_;
  RowTable answer_starts_;
  Vocabulary answers_only_;
  Vocabulary whole_;
  Tensor clean_final_;  // [pairs, d_model]: the clean run's final streams, if a metric needs its logits
};

// Throws std::invalid_argument for a metric that has no gradient.
void require_gradient(Metric metric);

// Copies values [metrics, pairs] to the host, which waits for the device.
MetricValues to_metric_values(const Tensor& values);

}  // namespace circuitsweep::engine
