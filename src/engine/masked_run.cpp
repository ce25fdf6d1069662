#include "engine/masked_run.h"

#include <ranges>
#include <utility>

namespace circuitsweep::engine {
namespace {

// [the batch's targets, width] on the host: each target's sum over the rows that it is the first to hold.
Tensor sum_by_target(Context& context, const TokenBatch& batch, const Tensor& by_row) {
  const Packing& packing = batch.packing;
  std::vector<std::int32_t> starts{0};
  std::vector<std::int32_t> members;
  for (std::int32_t target = 0; target < std::ssize(batch.targets); ++target) {
    members.append_range(packing.rows_of(target) | std::views::filter([&](std::int32_t row) {
                           return row != kernels::TokenPlace::kNone && packing.first_prompts[row] == target;
                         }));
    starts.push_back(static_cast<std::int32_t>(members.size()));
  }
  const Tensor sums = context.blank({std::ssize(batch.targets), by_row.size(1)});
  context.run(kernels::SumListed{.width = static_cast<int>(sums.size(1)),
                                 .in = rows_of(by_row),
                                 .out = rows_of(sums),
                                 .starts = context.table(starts).data(),
                                 .members = context.table(members).data()},
              {.rows = sums.size(0), .width = sums.size(1)});
  return on_host(sums);
}

}  // namespace

MaskedResults::MaskedResults(Context& context, const ReferenceRuns& reference, Metric metric,
                             std::vector<std::int64_t> columns)
    : context_(context),
      reference_(reference),
      readout_(context, reference, {&metric, 1}),
      columns_(std::move(columns)),
      by_target_(reference.targets.size()),
      gradients_(reference.pairs.size(), std::vector<float>(columns_.size())) {}

Tensor MaskedResults::measure(const TokenBatch& batch, const Tensor& final, const Tensor& d_final) {
  return readout_.measure(final, context_.table(batch.targets_by_last_row()), d_final);
}

void MaskedResults::add(const TokenBatch& batch, const Tensor& values, const Tensor& gradients) {
  const Tensor sums = sum_by_target(context_, batch, gradients);
  const MetricValues by_row = to_metric_values(values);
  for (const auto [index, target] : std::views::enumerate(batch.targets)) {
    by_target_[batch.range.first + index] = by_row.front()[batch.packing.end_rows[index]];
    const float* sum = floats(sums[index]);
    for (const auto [gradient, column] :
         std::views::zip(gradients_[reference_.pair_index(target)], columns_)) {
      if (column != kNoColumn) gradient += sum[column];
    }
  }
}

void MaskedResults::append_to(MaskedRun& run) && {
  run.values.append_range(readout_.by_pair({by_target_}).front());
  run.gradients.append_range(gradients_ | std::views::as_rvalue);
}

}  // namespace circuitsweep::engine
