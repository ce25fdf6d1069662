#include "schedule/estimate.h"

#include <algorithm>
#include <format>

#include "base/log.h"
#include "circuitsweep/error.h"
#include "stats/bootstrap.h"

namespace circuitsweep {
namespace {

constexpr std::uint64_t kProcessBytes =
    250'000'000;  // the libraries, a tokenizer, the plan and products' scratch

std::size_t vocabulary_bytes(const BlockCost& cost, const std::vector<Metric>& metrics) {
  if (std::ranges::count(metrics, Metric::Kl) > 0) return 2 * cost.vocabulary_bytes;
  return std::ranges::count(metrics, Metric::ProbDiff) > 0 ? cost.vocabulary_bytes : 0;
}

std::size_t working_bytes(const Plan& plan, const Work& work, const Unit& unit) {
  const BlockCost& cost = plan.blocks[unit.piece->block].cost;
  if (unit.sum.kind == Sum::Kind::Means) return 0;
  if (unit.sum.kind == Sum::Kind::Scores) {
    const ScoreSource& source = plan.scores[unit.sum.source];
    const bool ablates = is_ablation(source.attribution.against);
    const std::size_t patched = ablates ? cost.ablation_bytes : cost.patching_bytes;
    const std::size_t gradients = ablates ? cost.ablated_attribution_bytes : cost.attribution_bytes;
    return (source.is_exact() ? patched : gradients) + vocabulary_bytes(cost, {source.attribution.metric});
  }
  const Condition& condition = plan.conditions[work.batch(unit.sum).condition];
  return (is_ablation(condition.intervention.fill) ? cost.ablation_bytes : cost.patching_bytes) +
         vocabulary_bytes(cost, condition.metrics);
}

// A rank's own memory during a round.
std::uint64_t round_bytes(const Plan& plan, const Work& work, std::size_t round, const RoundLimits& limits) {
  std::size_t sums = 0;
  std::size_t largest_share = 0;
  for (const Sum sum : work.rounds()[round].sums) {
    sums += work.layout(sum).bytes();
    // A rank's own means are held as briefly as a share.
    if (const int means = work.own_means(sum); means != kNone)
      largest_share = std::max(largest_share, work.layout({Sum::Kind::Means, means}).bytes());
    largest_share = std::max(largest_share, work.layout(sum).bytes() / work.units(sum).size());
  }
  std::size_t working = 0;
  std::size_t largest_block = 0;
  std::size_t reused = 0;  // reference runs that both phases need
  std::set<int> first_phase;
  for (const Unit& unit : work.new_units(round)) {  // values come last
    const std::size_t block = plan.blocks[unit.piece->block].cost.reference_bytes;
    working = std::max(working, working_bytes(plan, work, unit));
    largest_block = std::max(largest_block, block);
    if (unit.sum.kind != Sum::Kind::Values) {
      first_phase.insert(unit.piece->block);
    } else if (first_phase.erase(unit.piece->block) > 0) {
      reused += block;
    }
  }
  const std::size_t held = std::max(
      largest_block, std::min(reused / limits.ranks, held_reference_bytes(*plan.inputs, limits.node_memory)));
  const std::size_t in_transit =
      plan.job().cache && plan.inputs->device == DeviceKind::Cpu ? largest_block : 0;
  return kProcessBytes + sums + 2 * largest_share + working + held + in_transit;
}

// For each seed, the circuits of two families, as sets, and the ranks of their scores.
std::size_t compared_circuit_bytes(const Plan& plan) {
  std::size_t most = 0;
  for (const CellFamily& family : plan.families) {
    if (!family.ranking) continue;
    const Graph graph = Graph::of(plan.architecture(family.model));
    most = std::max(most,
                    family.sizes * graph.entries() / 8 + member_count(graph, family.level) * sizeof(double));
  }
  return most * plan.job().seeds.size() * std::min<std::size_t>(plan.families.size(), 2);
}

// What rank 0 holds to write the tables and the report. The sizes of text are measured ones.
std::uint64_t output_memory(const Plan& plan) {
  constexpr std::size_t kBytesACell = 1200;
  constexpr std::size_t kBytesASummaryRow = 1000;
  constexpr std::size_t kStatisticsASeed = 20;  // those of one size
  constexpr std::size_t kStatisticBytes = kResamples * sizeof(double);
  const std::size_t cells = plan.cells.size();
  const std::size_t seeds = plan.job().seeds.size();
  return cells * kBytesACell + cells / seeds * kBytesASummaryRow +
         seeds * kStatisticsASeed * kStatisticBytes +
         std::min(cells * kStatisticBytes, 2 * kHeldResampleBytes) + compared_circuit_bytes(plan);
}

}  // namespace

Demand estimate_demand(const Plan& plan, const Work& work, const RoundLimits& limits) {
  Demand demand;
  std::set<int> blocks;
  for (std::size_t round = 0; round < work.rounds().size(); ++round) {
    for (const Unit& unit : work.new_units(round)) {
      ++demand.units;
      demand.flops += unit.flops;
      if (unit.sum.kind == Sum::Kind::Scores && plan.scores[unit.sum.source].is_exact()) {
        const Attribution part = work.attribution(unit);
        demand.exact_flops += unit.flops;
        demand.exact_runs += (part.end_member - part.first_member) * unit.piece->places.size();
      }
      if (!blocks.insert(unit.piece->block).second) continue;
      demand.reference_flops += plan.blocks[unit.piece->block].cost.reference_flops;
      demand.references += plan.blocks[unit.piece->block].cost.reference_bytes;
    }
    Demand peak{.per_rank = round_bytes(plan, work, round, limits)};
    for (const int model : work.rounds()[round].models) peak.weights += weight_bytes(plan, model);
    if (peak.node_memory(limits.node_ranks) > demand.node_memory(limits.node_ranks)) {
      demand.weights = peak.weights;
      demand.per_rank = peak.per_rank;
    }
  }
  if (!limits.on_gpu)
    demand.per_rank = std::max(demand.per_rank, kProcessBytes + output_memory(plan) / limits.node_ranks);
  demand.flops += demand.reference_flops;
  return demand;
}

void check_fit(const Demand& demand, const RoundLimits& limits) {
  const std::uint64_t needed = demand.node_memory(limits.node_ranks);
  if (needed <= limits.node_memory) return;
  if (limits.on_gpu) {
    throw InputError(
        std::format("the job needs {} bytes on each GPU ({} of weights, and {} to work in), and {} bytes "
                    "({}) are available; use `dtype: bfloat16` or a larger GPU",
                    needed, format_bytes(demand.weights), format_bytes(demand.per_rank), limits.node_memory,
                    format_bytes(limits.node_memory)));
  }
  throw InputError(
      std::format("the job needs {} bytes of memory on a node ({} of weights, and {} for each of {} rank{}), "
                  "and {} bytes ({}) are available; use fewer ranks a node, `dtype: bfloat16` or a larger "
                  "allocation",
                  needed, format_bytes(demand.weights), format_bytes(demand.per_rank), limits.node_ranks,
                  limits.node_ranks == 1 ? "" : "s", limits.node_memory, format_bytes(limits.node_memory)));
}

}  // namespace circuitsweep
