#include "engine/readout.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>
#include <stdexcept>

#include "engine/answer_lists.h"

namespace circuitsweep::engine {
namespace {

bool needs_clean_logits(std::span<const Metric> metrics) {
  return any_metric(metrics, &MetricTraits::needs_clean_logits);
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
  if (!any_metric(metrics, &MetricTraits::needs_vocabulary)) return 0;
  return engine::measure<Vocabulary>(at::kFloat, model, pairs, model.vocab, needs_clean_logits(metrics));
}

Readout::Readout(Context& context, const ReferenceRuns& reference, std::span<const Metric> metrics,
                 std::optional<std::int64_t> shared_rows)
    : context_(context), reference_(reference), chunk_rows_(shared_rows.value_or(usual_rows(reference))) {
  const Architecture& model = context.model();
  std::vector<std::int32_t> owners;
  owners.reserve(reference.targets.size());
  for (const Target& target : reference.targets)
    owners.push_back(static_cast<std::int32_t>(reference.pair_index(target)));
  pair_of_target_ = context.table(owners);
  each_target_ = context.table(
      std::vector(std::from_range, std::views::iota(0, static_cast<std::int32_t>(owners.size()))));

  if (const std::vector<Token> answers = prepare_readings(metrics); !answers.empty()) {
    // The answers' rows are so few that they can be float32 at any precision.
    answers_only_ = Workspace(context.device(), at::kFloat)
                        .lay_out<Vocabulary>(model, chunk_rows_, std::ssize(answers), /*with_clean=*/false);
    answers_only_.matrix = answer_rows(context, answers);
  }
  if (std::ranges::any_of(readings_, &Reading::needs_vocabulary)) {
    whole_ = context.readout_space.lay_out<Vocabulary>(model, chunk_rows_, model.vocab,
                                                       needs_clean_logits(metrics) && !shared_rows);
    whole_.matrix = context.weights().unembedding;
  }
  if (needs_clean_logits(metrics)) {
    if (shared_rows) whole_.clean_logits = context.blank({std::ssize(reference.pairs), model.vocab});
    prepare_clean_logits();
  }
}

std::vector<Token> Readout::prepare_readings(std::span<const Metric> metrics) {
  std::vector<Token> distinct;
  std::map<Token, std::int32_t> columns;  // in `distinct`
  for (const Metric metric : metrics) {
    AnswerLists lists(reference_.targets, metric);
    for (const auto [first, end] : std::views::pairwise(lists.starts))
      most_answers_ = std::max<std::int64_t>(most_answers_, end - first);
    if (!lists.needs_vocabulary) {
      for (kernels::Answer& answer : lists.answers) {
        const auto [found, fresh] =
            columns.try_emplace(answer.column, static_cast<std::int32_t>(columns.size()));
        if (fresh) distinct.push_back(answer.column);
        answer.column = found->second;
      }
    }
    readings_.push_back({.metric = metric,
                         .needs_vocabulary = lists.needs_vocabulary,
                         .starts = context_.table(lists.starts),
                         .answers = context_.table(lists.answers),
                         .total_weights = context_.table(lists.total_weights)});
  }
  return distinct;
}

void Readout::prepare_clean_logits() {
  RowsByPrompt own_prompts;
  for (const auto [target, rows] : std::views::zip(reference_.targets, reference_.rows.clean)) {
    if (target.is_own()) own_prompts.push_back(rows);
  }
  const Tensor by_pair = context_.blank({std::ssize(own_prompts), context_.model().d_model});
  gather_final(context_, reference_.activations, own_prompts, by_pair);
  compute_logits(whole_, by_pair, whole_.clean_logits);
  clean_final_ = context_.blank({std::ssize(reference_.targets), context_.model().d_model});
  context_.copy(rows_of(by_pair, pair_of_target_.data()), clean_final_);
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
void Readout::compute_logit_changes(const Tensor& final, const std::int32_t* targets) {
  const std::int64_t count = final.size(0);
  context_.run(kernels::NormaliseChange{.norm = context_.norm(),
                                        .in = rows_of(final),
                                        .clean = rows_of(clean_final_, targets),
                                        .out = operand(whole_.normalised),
                                        .weight = floats(context_.weights().final_norm)},
               {.rows = count});
  context_.multiply(top(whole_.normalised, count), whole_.matrix.t(), top(whole_.logits, count));
}

void Readout::measure_chunk(const Tensor& final, const std::int32_t* targets, const Tensor& values,
                            const Tensor& gradient, const BackwardRules& rules) {
  const std::int64_t count = final.size(0);
  bool has_all_logits = false;  // from an earlier metric; without a gradient, only `kl` overwrites them
  for (const auto [index, reading] : std::views::enumerate(readings_)) {
    const bool compares_with_clean = traits(reading.metric).needs_clean_logits;
    const Vocabulary& vocabulary = reading.needs_vocabulary ? whole_ : answers_only_;
    if (compares_with_clean && context_.model().logit_cap == 0) {
      compute_logit_changes(final, targets);
    } else if (!reading.needs_vocabulary || !has_all_logits) {
      compute_logits(vocabulary, final, vocabulary.logits);
    }
    if (reading.needs_vocabulary) has_all_logits = !compares_with_clean;
    context_.run(
        kernels::Measure{.metric = reading.metric,
                         .width = static_cast<int>(vocabulary.logits.size(1)),
                         .cap = static_cast<float>(context_.model().logit_cap),
                         .logits = rows_of(vocabulary.logits),
                         .targets = targets,
                         .starts = reading.starts.data(),
                         .answers = reading.answers.data(),
                         .total_weights = reading.total_weights.data(),
                         .clean_logits = rows_of(vocabulary.clean_logits, pair_of_target_.data()),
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

Tensor Readout::measure(const Tensor& final, const RowTable& targets, const Tensor& gradient,
                        const BackwardRules& rules) {
  Tensor values = context_.blank({std::ssize(readings_), final.size(0)});
  for (std::int64_t first = 0; first < final.size(0); first += chunk_rows_) {
    const std::int64_t count = std::min(chunk_rows_, final.size(0) - first);
    measure_chunk(final.narrow(0, first, count), targets.data() + first, values.narrow(1, first, count),
                  gradient.defined() ? gradient.narrow(0, first, count) : gradient, rules);
  }
  return values;
}

Tensor Readout::measure_unpatched(Side side) {
  const Tensor final = context_.blank({std::ssize(reference_.targets), context_.model().d_model});
  gather_final(context_, reference_.activations, reference_.rows.of(side), final);
  return measure(final);
}

MetricValues Readout::by_pair(const MetricValues& by_target) const {
  const auto same_pair = [](const Target& a, const Target& b) { return a.pair == b.pair; };
  MetricValues result;
  for (const auto [reading, values] : std::views::zip(readings_, by_target)) {
    std::vector<double>& of_metric = result.emplace_back();
    std::span<const double> rest = values;
    for (const std::span<const Target> targets : reference_.targets | std::views::chunk_by(same_pair)) {
      of_metric.push_back(pair_value(reading.metric, targets, rest.first(targets.size())));
      rest = rest.subspan(targets.size());
    }
  }
  return result;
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
