#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace circuitsweep {

// What is read from the logits after a prompt. Result keys hash these values, so a new metric goes
// last. It also needs a row in kMetrics, and a case in kernels/portable/metric.h, which computes it.
enum class Metric { LogitDiff, ProbDiff, Kl, Accuracy, LogProb, LogProbDiff, Top1 };

// What a model that cannot do the task would score.
enum class Chance {
  Zero,
  FractionOfAnswers,  // the fraction of a pair's answers that are correct
  None,               // the metric compares a run with the clean run, and says nothing about the task
  Corrupted,          // the metric has no neutral value, so what the corrupted prompts score stands for one
};

struct MetricTraits {
  std::string_view name;
  Metric value;
  bool has_gradient = true;          // it can drive discovery
  bool needs_answers = true;         // it reads a pair's correct answers
  bool needs_incorrect = true;       // it reads the incorrect ones too
  bool reads_whole_answers = false;  // it reads every token of an answer (Pair::answers)
  bool needs_vocabulary = false;     // it reads every logit, and not only the answers'
  bool needs_clean_logits = false;   // it reads the clean run's logits too
  double sign = 1;                   // -1 if lower values are better
  Chance chance = Chance::Zero;
};

// In the order of Metric.
inline constexpr std::array kMetrics{
    MetricTraits{.name = "logit_diff", .value = Metric::LogitDiff},
    MetricTraits{.name = "prob_diff", .value = Metric::ProbDiff, .needs_vocabulary = true},
    MetricTraits{.name = "kl",
                 .value = Metric::Kl,
                 .needs_answers = false,
                 .needs_incorrect = false,
                 .needs_vocabulary = true,
                 .needs_clean_logits = true,
                 .sign = -1,
                 .chance = Chance::None},
    MetricTraits{.name = "accuracy",
                 .value = Metric::Accuracy,
                 .has_gradient = false,
                 .chance = Chance::FractionOfAnswers},
    MetricTraits{.name = "logprob",
                 .value = Metric::LogProb,
                 .needs_incorrect = false,
                 .reads_whole_answers = true,
                 .needs_vocabulary = true,
                 .chance = Chance::Corrupted},
    MetricTraits{.name = "logprob_diff",
                 .value = Metric::LogProbDiff,
                 .reads_whole_answers = true,
                 .needs_vocabulary = true},
    MetricTraits{.name = "top1",
                 .value = Metric::Top1,
                 .has_gradient = false,
                 .needs_incorrect = false,
                 .reads_whole_answers = true,
                 .needs_vocabulary = true},
};

constexpr const MetricTraits& traits(Metric metric) { return kMetrics.at(static_cast<std::size_t>(metric)); }

}  // namespace circuitsweep
