#include "engine/readout.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>
#include <stdexcept>

#include "circuitsweep/error.h"

namespace circuitsweep::engine {
namespace {

bool needs_clean_logits(std::span<const Metric> metrics) {
  return std::ranges::any_of(metrics, &MetricTraits::needs_clean_logits, traits);
}

// Every pair's answers in turn.
struct AnswerLists {
  std::vector<std::int32_t> starts{0};     // [pairs + 1]
  std::vector<kernels::Answer> by_token;   // as columns of the whole vocabulary
  std::vector<kernels::Answer> by_column;  // as indices into `distinct`
  std::vector<Token> distinct;
};

AnswerLists list_answers(const std::vector<Pair>& pairs, bool required) {
  AnswerLists lists;
  std::map<Token, std::int32_t> columns;
  for (const Pair& pair : pairs) {
    if (required && (pair.correct.empty() || pair.incorrect.empty())) {
      throw InputError(
          std::format("row {}: this metric needs a correct and an incorrect answer", pair.row + 1));
    }
    for (const bool correct : {true, false}) {
      for (const Token token : correct ? pair.correct : pair.incorrect) {
        const auto [found, fresh] = columns.try_emplace(token, static_cast<std::int32_t>(columns.size()));
        if (fresh) lists.distinct.push_back(token);
        lists.by_token.push_back({.column = token, .correct = correct});
        lists.by_column.push_back({.column = found->second, .correct = correct});
      }
    }
    lists.starts.push_back(static_cast<std::int32_t>(lists.by_token.size()));
  }
  return lists;
}

// The answers' rows of the unembedding. Logits can share a part that is a hundred times their differences,
// and no metric depends on that part unless they are capped. One answer's NaN must not reach the others.
Tensor answer_rows(Context& context, const std::vector<Token>& answers) {
  Tensor rows = context.look_up(context.weights().unembedding, answers);
  if (context.model().logit_cap != 0) return rows;
  const Tensor host = on_host(rows);
  kernels::transfer(host.sub(host.mean(0).nan_to_num_(0, 0, 0)), rows);
  return rows;
}

}  // namespace

Readout::Vocabulary::Vocabulary(Arena& arena, const Architecture& model, std::int64_t pairs,
                                std::int64_t width, bool with_clean)
    : normalised(arena.matrix(pairs, model.d_model, arena.operand())),
      logits(arena.matrix(pairs, width)),
      gradient(arena.operand() == at::kFloat ? logits : arena.matrix(pairs, width, arena.operand())),
      clean_logits(with_clean ? arena.matrix(pairs, width) : Tensor()) {}

std::int64_t Readout::bytes(const Architecture& model, std::int64_t pairs, std::span<const Metric> metrics) {
  if (std::ranges::none_of(metrics, &MetricTraits::needs_vocabulary, traits)) return 0;
  return engine::measure<Vocabulary>(at::kFloat, model, pairs, model.vocab, needs_clean_logits(metrics));
}

Readout::Readout(Context& context, const ReferenceRuns& reference, std::span<const Metric> metrics,
                 std::optional<std::int64_t> shared_rows)
    : context_(context),
      metrics_(metrics.begin(), metrics.end()),
      pairs_(std::ssize(reference.pairs)),
      chunk_rows_(shared_rows.value_or(pairs_)) {
  const Architecture& model = context.model();
  const auto in_turn =
      std::views::iota(0, static_cast<std::int32_t>(pairs_)) | std::ranges::to<std::vector>();
  each_pair_ = context.table(in_turn);
  const bool answered = std::ranges::any_of(metrics, &MetricTraits::needs_answers, traits);
  const AnswerLists lists = list_answers(reference.pairs, answered);
  answer_starts_ = context.table(lists.starts);
  for (const std::int32_t pair : in_turn) {
    most_answers_ = std::max<std::int64_t>(most_answers_, lists.starts[pair + 1] - lists.starts[pair]);
  }

  if (!std::ranges::all_of(metrics, &MetricTraits::needs_vocabulary, traits)) {
    // The answers' rows are so few that they can be float32 at any precision.
    answers_only_ =
        Workspace(context.device(), at::kFloat)
            .lay_out<Vocabulary>(model, chunk_rows_, std::ssize(lists.distinct), /*with_clean=*/false);
    answers_only_.matrix = answer_rows(context, lists.distinct);
    answers_only_.answers = context.table(lists.by_column);
  }
  if (std::ranges::any_of(metrics, &MetricTraits::needs_vocabulary, traits)) {
    whole_ = context.readout_space.lay_out<Vocabulary>(model, chunk_rows_, model.vocab,
                                                       needs_clean_logits(metrics) && !shared_rows);
    whole_.matrix = context.weights().unembedding;
    whole_.answers = context.table(lists.by_token);
  }
  if (needs_clean_logits(metrics)) {
    if (shared_rows) whole_.clean_logits = context.blank({pairs_, model.vocab});
    clean_final_ = context.blank({pairs_, model.d_model});
    gather_final(context, reference.activations, reference.rows.clean, clean_final_);
    compute_logits(whole_, clean_final_, whole_.clean_logits);
  }
}

void Readout::compute_logits(const Vocabulary& vocabulary, const Tensor& final, const Tensor& logits) {
  const Weights::Packed& weights = context_.weights();
  const std::int64_t count = final.size(0);
  context_.run(kernels::Normalise{.norm = context_.norm(),
                                  .in = rows_of(final),
                                  .out = operand(vocabulary.normalised),
                                  .weight = floats(weights.final_norm),
                                  .bias = floats(weights.final_bias)},
               {.rows = count});
  context_.multiply(top(vocabulary.normalised, count), vocabulary.matrix.t(), top(logits, count));
  if (const auto cap = static_cast<float>(weights.model.logit_cap); cap > 0) {
    context_.run(
        kernels::CapLogits{.width = static_cast<int>(logits.size(1)), .cap = cap, .logits = rows_of(logits)},
        {.rows = count, .width = logits.size(1)});
  }
}

// The unembedding is linear, so it can take the streams' difference. The difference of two rounded logits
// would hide what one edge does.
void Readout::compute_logit_changes(const Tensor& final, const std::int32_t* pairs) {
  const std::int64_t count = final.size(0);
  context_.run(kernels::NormaliseChange{.norm = context_.norm(),
                                        .in = rows_of(final),
                                        .clean = rows_of(clean_final_, pairs),
                                        .out = operand(whole_.normalised),
                                        .weight = floats(context_.weights().final_norm)},
               {.rows = count});
  context_.multiply(top(whole_.normalised, count), whole_.matrix.t(), top(whole_.logits, count));
}

void Readout::measure_chunk(const Tensor& final, const std::int32_t* pairs, const Tensor& values,
                            const Tensor& gradient, const BackwardRules& rules) {
  const std::int64_t count = final.size(0);
  for (std::int64_t index = 0; index < std::ssize(metrics_); ++index) {
    const MetricTraits& metric = traits(metrics_[index]);
    const Vocabulary& vocabulary = metric.needs_vocabulary ? whole_ : answers_only_;
    if (metric.needs_clean_logits && context_.model().logit_cap == 0) {
      compute_logit_changes(final, pairs);
    } else {
      compute_logits(vocabulary, final, vocabulary.logits);
    }
    context_.run(
        kernels::Measure{.metric = metrics_[index],
                         .width = static_cast<int>(vocabulary.logits.size(1)),
                         .cap = static_cast<float>(context_.model().logit_cap),
                         .logits = rows_of(vocabulary.logits),
                         .pairs = pairs,
                         .starts = answer_starts_.data(),
                         .answers = vocabulary.answers.data(),
                         .clean_logits = rows_of(vocabulary.clean_logits),
                         .values = floats(values[index]),
                         .gradient = gradient.defined() ? operand(vocabulary.gradient) : kernels::Operand{}},
        {.rows = count,
         .scratch = gradient.defined() ? most_answers_ : 0,
         .width = vocabulary.logits.size(1)});
    if (!gradient.defined()) continue;
    context_.multiply(top(vocabulary.gradient, count), vocabulary.matrix, gradient);
    context_.run(kernels::NormBackward{.norm = rules.of(context_.norm()),
                                       .in = rows_of(final),
                                       .gradient = rows_of(gradient),
                                       .out = operand(gradient),
                                       .weight = floats(context_.weights().final_norm)},
                 {.rows = count});
  }
}

Tensor Readout::measure(const Tensor& final, const RowTable& pairs, const Tensor& gradient,
                        const BackwardRules& rules) {
  Tensor values = context_.blank({std::ssize(metrics_), final.size(0)});
  for (std::int64_t first = 0; first < final.size(0); first += chunk_rows_) {
    const std::int64_t count = std::min(chunk_rows_, final.size(0) - first);
    measure_chunk(final.narrow(0, first, count), pairs.data() + first, values.narrow(1, first, count),
                  gradient.defined() ? gradient.narrow(0, first, count) : gradient, rules);
  }
  return values;
}

void require_gradient(Metric metric) {
  if (!traits(metric).has_gradient)
    throw std::invalid_argument(std::format("{} has no gradient", traits(metric).name));
}

MetricValues to_metric_values(const Tensor& values) {
  const Tensor host = on_host(values);
  MetricValues result;
  for (std::int64_t metric = 0; metric < host.size(0); ++metric) {
    const float* first = floats(host[metric]);
    result.emplace_back(first, first + host.size(1));
  }
  return result;
}

}  // namespace circuitsweep::engine
