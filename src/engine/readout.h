#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/backward_rules.h"
#include "engine/reference.h"

namespace circuitsweep::engine {

// A product of fewer streams than this spends much of its time reading the unembedding.
inline constexpr std::int64_t kReadoutRows = 128;

// Turns final streams into a block's metrics. Unless a metric needs the whole vocabulary, it takes only the
// answers' rows of the unembedding. Only one Readout at a time may use a context.
class Readout {
 public:
  // Given `shared_rows`, which is at least the block's pairs, one product unembeds up to that many streams.
  // Such a Readout keeps the clean logits in memory of its own, so several can take turns on one context.
  Readout(Context& context, const ReferenceRuns& reference, std::span<const Metric> metrics,
          std::optional<std::int64_t> shared_rows = {});

  // How many streams one product unembeds, if `shared_rows` is not given.
  static std::int64_t usual_rows(const TargetRows& block) {
    return std::max(std::ssize(block.pairs), std::min(std::ssize(block.targets), kReadoutRows));
  }
  static std::int64_t bytes(const Architecture& model, std::int64_t pairs, std::span<const Metric> metrics);

  // Gives [metrics, rows] on the device, for final streams [rows, d_model] whose targets are listed in
  // `targets`. If there is one metric, `gradient` may be given, and receives the gradient of sign · metric at
  // those streams.
  Tensor measure(const Tensor& final, const RowTable& targets, const Tensor& gradient = {},
                 const BackwardRules& rules = {});
  // The same, with row i belonging to target i.
  Tensor measure(const Tensor& final) { return measure(final, each_target_); }
  Tensor measure_unpatched(Side side);

  // From [metric][target] to [metric][pair].
  MetricValues by_pair(const MetricValues& by_target) const;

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
  };

  // One metric's tables for kernels::Measure.
  struct Reading {
    Metric metric;
    bool needs_vocabulary;
    RowTable starts;
    Table<kernels::Answer> answers;
    Table<float> total_weights;
  };

  std::vector<Token> prepare_readings(
      std::span<const Metric> metrics);  // gives the tokens of `answers_only_`
  void prepare_clean_logits();

  void compute_logits(const Vocabulary& vocabulary, const Tensor& final, const Tensor& logits);
  void compute_logit_changes(const Tensor& final, const std::int32_t* targets);  // into whole_.logits
  void measure_chunk(const Tensor& final, const std::int32_t* targets, const Tensor& values,
                     const Tensor& gradient, const BackwardRules& rules);

  Context& context_;
  const ReferenceRuns& reference_;
  std::vector<Reading> readings_;
  std::int64_t chunk_rows_;
  std::int64_t most_answers_ = 0;
  RowTable each_target_;
  RowTable pair_of_target_;
  Vocabulary answers_only_;
  Vocabulary whole_;
  Tensor clean_final_;  // [targets, d_model]: each pair's final stream in the clean run, if a metric needs
                        // its logits
};

// Throws std::invalid_argument for a metric that has no gradient.
void require_gradient(Metric metric);

// Copies values [metrics, pairs] to the host, which waits for the device.
MetricValues to_metric_values(const Tensor& values);

}  // namespace circuitsweep::engine
