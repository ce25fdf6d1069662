#include "schedule/estimate.h"

#include <algorithm>
#include <climits>
#include <format>

#include "base/log.h"
#include "circuitsweep/error.h"
#include "plan/match.h"
#include "stats/bootstrap.h"

namespace circuitsweep {
namespace {

// The libraries, a tokenizer, the plan and the scratch memory of matrix products.
constexpr std::uint64_t kProcessBytes = 250'000'000;
// What CUDA and cuBLAS take on a card after it is opened, for their code and their scratch memory.
constexpr std::uint64_t kCudaLibraryBytes = 300'000'000;

// The memory for whole rows of logits. The clean run's logits need as much again.
std::size_t vocabulary_bytes(const BlockCost& cost, const std::vector<Metric>& metrics) {
  const auto any_metric = [&](bool MetricTraits::* needs) {
    return std::ranges::any_of(metrics, [&](Metric metric) { return traits(metric).*needs; });
  };
  if (any_metric(&MetricTraits::needs_clean_logits)) return 2 * cost.vocabulary_bytes;
  return any_metric(&MetricTraits::needs_vocabulary) ? cost.vocabulary_bytes : 0;
}

// The engine's working memory for one unit.
std::size_t working_bytes(const Plan& plan, const Work& work, const Unit& unit) {
  const BlockCost& cost = plan.blocks[unit.block].cost;
  const auto patched_run = [&](Fill fill, bool neurons) {
    if (neurons) return cost.neuron_bytes;
    return is_ablation(fill) ? cost.ablation_bytes : cost.patching_bytes;
  };
  return match(
      unit.sum, [](Index<MeanSource>) { return 0UZ; },
      [&](Index<ScoreSource> index) {
        const DiscoveredScores& scores = *plan.scores[index].discovered();
        const Fill against = scores.attribution.against;
        const std::size_t gradients =
            is_ablation(against) ? cost.ablated_attribution_bytes : cost.attribution_bytes;
        return (scores.is_exact() ? patched_run(against, scores.attribution.level == Level::Neuron)
                                  : gradients) +
               vocabulary_bytes(cost, {scores.attribution.metric});
      },
      [&](Index<Batch> batch) {
        const Condition& condition = plan.conditions[work.batch(batch).condition];
        return (work.batch(batch).slices ? cost.map_bytes
                                         : patched_run(condition.intervention.fill, condition.neurons)) +
               vocabulary_bytes(cost, condition.metrics);
      });
}

// Each rank's memory during a round, without the weights.
CostEstimate round_memory(const Plan& plan, const Work& work, std::size_t round, const RoundLimits& limits) {
  std::size_t sums = 0;
  std::size_t largest_sum = 0;
  std::size_t largest_partial = 0;  // local means count as a partial sum, since a rank holds only one set
  for (const Sum sum : work.rounds()[round].sums) {
    sums += work.layout(sum).bytes();
    largest_sum = std::max(largest_sum, work.layout(sum).bytes());
    if (const auto means = work.local_means(sum))
      largest_partial = std::max(largest_partial, work.layout(*means).bytes());
    if (const std::size_t units = work.units(sum).size(); units > 0)
      largest_partial = std::max(largest_partial, work.layout(sum).bytes() / units);
  }
  std::size_t working = 0;
  std::size_t largest_block = 0;
  std::size_t reused = 0;  // the reference runs that a batch needs after scores or means did
  std::set<Index<Block>> before_batches;
  for (const Unit& unit : work.new_units(round)) {  // the batches' units come last
    const std::size_t block = plan.blocks[unit.block].cost.reference_bytes;
    working = std::max(working, working_bytes(plan, work, unit));
    largest_block = std::max(largest_block, block);
    if (!std::holds_alternative<Index<Batch>>(unit.sum)) {
      before_batches.insert(unit.block);
    } else if (before_batches.erase(unit.block) > 0) {
      reused += block;
    }
  }
  if (limits.on_gpu()) {
    // The sums stay on the host, except for one at a time. An allocation may be rounded up by an eighth.
    const std::size_t engine = working + largest_block;
    return {.per_rank = kCudaLibraryBytes + largest_sum + largest_partial + engine + engine / 8,
            .largest_block = largest_block};
  }
  const std::size_t references =
      std::max(largest_block, std::min(reused / limits.ranks, held_reference_bytes(plan.job())));
  const std::size_t cache_transfer = plan.job().cache ? largest_block : 0;
  return {.per_rank = kProcessBytes + sums + 2 * largest_partial + working + references + cache_transfer,
          .largest_block = largest_block};
}

// Each rank's memory during a round of trainings, without the weights.
CostEstimate training_memory(const TrainingRound& round, const RoundLimits& limits) {
  std::size_t most = 0;
  for (const PlannedTraining& training : round.trainings) most = std::max(most, training.cost.bytes);
  return {.per_rank = limits.on_gpu() ? kCudaLibraryBytes + most + most / 8 : kProcessBytes + most};
}

// To compare two series, the tables hold for each seed a bit set per size and the ranks of the scores.
std::size_t compared_circuit_bytes(const Plan& plan) {
  std::size_t most = 0;
  for (const Series& series : plan.series) {
    const std::size_t bit_sets =
        series.sizes * score_entries(plan.graph(series.site.model), series.level) / CHAR_BIT;
    const std::size_t rankings = traits(plan.entry_of(series).method).trains_each_size ? series.sizes : 1;
    if (series.ranking) most = std::max(most, bit_sets + rankings * plan.members_of(series) * sizeof(double));
  }
  return most * plan.job().seeds.size() * std::min(plan.series.size(), 2U);
}

// What rank 0 holds to write the tables and the report. The sizes of the text were measured.
std::uint64_t output_memory(const Plan& plan) {
  constexpr std::size_t kBytesPerCell = 1200;
  constexpr std::size_t kBytesPerSummaryRow = 1000;
  constexpr std::size_t kStatisticsPerSeed = 20;  // held while one size is summarised
  constexpr std::size_t kStatisticBytes = kResamples * sizeof(double);
  const std::size_t cells = plan.cells.size();
  const std::size_t seeds = plan.job().seeds.size();
  return cells * kBytesPerCell + plan.circuit_cells().size() / seeds * kBytesPerSummaryRow +
         seeds * kStatisticsPerSeed * kStatisticBytes +
         std::min(cells * kStatisticBytes, 2 * kHeldResampleBytes) + compared_circuit_bytes(plan);
}

}  // namespace

CostEstimate estimate_cost(const Plan& plan, const Work& work, const RoundLimits& limits) {
  CostEstimate cost;
  const auto keep_if_peak = [&](CostEstimate peak, const std::set<int>& models) {
    for (const int model : models) peak.weights += weight_bytes(plan, model);
    if (peak.node_memory(limits.node_ranks) <= cost.node_memory(limits.node_ranks)) return;
    cost.weights = peak.weights;
    cost.per_rank = peak.per_rank;
    cost.largest_block = peak.largest_block;
  };
  for (const TrainingRound& round : work.training_rounds()) {
    cost.trainings += round.trainings.size();
    cost.training_flops += round.longest_flops() * limits.ranks;
    keep_if_peak(training_memory(round, limits), round.models());
  }
  std::set<Index<Block>> blocks;
  for (std::size_t round = 0; round < work.rounds().size(); ++round) {
    for (const Unit& unit : work.new_units(round)) {
      ++cost.units;
      cost.flops += unit.flops;
      if (const auto part = work.attribution(unit); part && part->method == Attribution::Method::Exact) {
        cost.exact_flops += unit.flops;
        cost.exact_runs += (part->end_member - part->first_member) * unit.positions.size();
      }
      if (const auto* batch = std::get_if<Index<Batch>>(&unit.sum); batch && work.batch(*batch).slices)
        cost.map_flops += unit.flops;
      if (!blocks.insert(unit.block).second) continue;
      cost.reference_flops += plan.blocks[unit.block].cost.reference_flops;
      cost.references += plan.blocks[unit.block].cost.reference_bytes;
    }
    keep_if_peak(round_memory(plan, work, round, limits), work.rounds()[round].models);
  }
  if (!limits.on_gpu())
    cost.per_rank = std::max(cost.per_rank, kProcessBytes + output_memory(plan) / limits.node_ranks);
  cost.units += cost.trainings;
  cost.flops += cost.reference_flops + cost.training_flops;
  return cost;
}

Work cut_to_fit(const Plan& plan, const Backlog& backlog, RoundLimits limits) {
  Work work(plan, backlog, limits);
  if (limits.ranks == 1 || shortfall(estimate_cost(plan, work, limits), limits).empty()) return work;
  limits.rounds_may_grow = false;
  return {plan, backlog, limits};
}

// Half of the spare memory stays free, because the card's free memory can be in pieces, or be taken by
// others.
std::size_t held_reference_bytes(const Plan& plan, const Work& work) {
  const RoundLimits& limits = work.limits();
  if (!limits.on_gpu()) return held_reference_bytes(plan.job());
  const CostEstimate cost = estimate_cost(plan, work, limits);
  const std::uint64_t spare = limits.node_memory - std::min(limits.node_memory, cost.node_memory(1));
  return cost.largest_block + spare / 2;
}

std::string shortfall(const CostEstimate& cost, const RoundLimits& limits) {
  const std::uint64_t needed = cost.node_memory(limits.node_ranks);
  if (needed <= limits.node_memory) return {};
  if (limits.on_gpu()) {
    const std::string sharing =
        limits.gpu_ranks > 1 ? std::format(" for each of the {} ranks that share one", limits.gpu_ranks) : "";
    return std::format("the job needs {} on a GPU ({} of weights, and {} to work in), and {} are free{}",
                       format_bytes(needed), format_bytes(cost.weights), format_bytes(cost.per_rank),
                       format_bytes(limits.node_memory), sharing);
  }
  return std::format(
      "the job needs {} bytes of memory on a node ({} of weights, and {} for each of {} rank{}), and {} "
      "bytes "
      "({}) are available",
      needed, format_bytes(cost.weights), format_bytes(cost.per_rank), limits.node_ranks,
      limits.node_ranks == 1 ? "" : "s", limits.node_memory, format_bytes(limits.node_memory));
}

void check_fit(const CostEstimate& cost, const RoundLimits& limits) {
  const std::string lack = shortfall(cost, limits);
  if (lack.empty()) return;
  if (!limits.on_gpu())
    throw InputError(lack + "; use fewer ranks a node, `dtype: bfloat16` or a larger allocation");
  throw InputError(std::format("{}; use {}a GPU with more free memory, `dtype: bfloat16` or `device: cpu`",
                               lack, limits.gpu_ranks > 1 ? "one rank a GPU, " : ""));
}

}  // namespace circuitsweep
