#include "schedule/work.h"

#include <cmath>
#include <utility>

#include "base/hash.h"
#include "plan/match.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kBatchTrials = 32;
constexpr std::size_t kExactMembers = 64;  // how many members one unit of `exact` knocks out
constexpr double kUnitOverhead = 0.02;     // the least cost of a unit, as a fraction of its reference runs

// A few edges already touch many nodes. A circuit with a fraction f of the edges is taken to make the engine
// compute kEdgeCostScale × f^kEdgeCostExponent of the model.
constexpr double kEdgeCostScale = 1.5;
constexpr double kEdgeCostExponent = 0.3;
constexpr std::size_t kEdgesPerAcdcEdge = 100;  // a guess at how few edges `acdc` keeps

// A run of neurons computes all of the attention, and the MLPs in proportion to their live neurons.
double fraction_with_neurons(const Architecture& model, double live) {
  const double attention = 2.0 * model.d_head * (model.heads + model.kv_heads);
  const double mlp = (model.gated_mlp ? 3.0 : 2.0) * model.d_mlp;
  return (attention + live * mlp) / (attention + mlp);
}

// About what fraction of the model the engine computes for a trial. It serves only to order and to estimate
// the work. The unpatched runs, and circuits with no edge or with every edge, are next to free.
double computed_fraction(const Plan& plan, const Trial& trial) {
  const Condition& condition = plan.conditions[trial.condition];
  const Architecture& model = plan.architecture(plan.samples[condition.sample].site.model);
  const bool fixes_circuit = condition.intervention.fixes_circuit;
  const auto of_members = [&](Level level, std::size_t count, std::size_t all) {
    const double fraction = static_cast<double>(count) / static_cast<double>(all);
    if (level == Level::Neuron) return fraction_with_neurons(model, fixes_circuit ? 1 - fraction : fraction);
    if (count == 0 || (count == all && level == Level::Edge)) return 0.0;
    if (fixes_circuit) return 1.0;
    if (level == Level::Node) return std::sqrt(fraction);
    return std::min(1.0, kEdgeCostScale * std::pow(fraction, kEdgeCostExponent));
  };
  return match(
      trial.circuit, [](PatchedSlice) { return 1.0; },
      [&](Anchor anchor) {
        const bool of_neurons = anchor == Anchor::NoNeurons || anchor == Anchor::AllNeurons;
        return of_neurons ? of_members(Level::Neuron, anchor == Anchor::AllNeurons ? 1 : 0, 1) : 0.0;
      },
      [&](const CircuitFile* file) {
        const Circuit& circuit = file->circuit;
        if (condition.neurons)
          return of_members(Level::Neuron, count_neurons(circuit), circuit.graph().neurons());
        return of_members(Level::Node, count_nodes(circuit), circuit.graph().sources());
      },
      [&](const RankedCircuit& ranked) {
        const ScoreSource& source = plan.scores[ranked.scores];
        const std::size_t all = member_count(source.graph, ranked.level);
        const bool is_acdc = source.trained() && source.trained()->is_acdc();
        return of_members(ranked.level, is_acdc ? all / kEdgesPerAcdcEdge : ranked.count, all);
      });
}

std::optional<Index<SliceGroup>> slice_group(const Trial& trial) {
  return trial.slice() ? std::optional(trial.slice()->group) : std::nullopt;
}

}  // namespace

std::size_t weight_bytes(const Plan& plan, int model) {
  return Weights::size(plan.architecture(model), plan.job().models[model].dtype);
}

RoundLimits gpu_limits(std::span<const Card> by_rank) {
  constexpr std::uint64_t kNcclBytes = 500'000'000;  // for its buffers and its kernels
  const MemoryShare share = least_share(by_rank);
  const std::uint64_t reserved = by_rank.size() > 1 && obstacle_to_nccl(by_rank).empty() ? kNcclBytes : 0;
  return {.ranks = static_cast<int>(by_rank.size()),
          .node_memory = share.bytes - std::min(share.bytes, reserved),
          .gpu_ranks = share.ranks};
}

Backlog find_backlog(const Plan& plan, const Results& results, const Indices<Cell>& cells, Stages stages) {
  std::vector<bool> needed(plan.trials.size());
  for (const Index<Cell> cell : cells) {
    for (const Index<Trial> trial : trials_of(plan, plan.cells[cell], stages)) needed[trial.value] = true;
  }
  Backlog backlog;
  for (const Index<Trial> trial : plan.trials.indices()) {
    if (!needed[trial.value]) continue;
    if (!results.has_trial(trial)) backlog.trials.push_back(trial);
    if (const auto scores = plan.trials[trial].scores(); scores && !results.has_scores(*scores))
      backlog.scores.insert(*scores);
  }
  return backlog;
}

Work::Work(const Plan& plan, const Backlog& backlog, const RoundLimits& limits)
    : plan_(plan),
      limits_(limits),
      missing_scores_(backlog.scores),
      training_rounds_(circuitsweep::training_rounds(plan, backlog.scores, limits)) {
  add_batches(backlog.trials);
  means_are_local_ = means_starve_ranks(limits);
  add_rounds(limits);
}

std::set<int> Work::models() const {
  std::set<int> all;
  for (const TrainingRound& round : training_rounds_) all.merge(round.models());
  for (const Round& round : rounds_) all.insert_range(round.models);
  return all;
}

// A batch is stored whole, so a resumed job cuts the same batches again, and finds their partial sums.
void Work::add_batches(Indices<Trial> trials) {
  const auto kind = [&](Index<Trial> trial) {
    return std::pair(plan_.trials[trial].condition, slice_group(plan_.trials[trial]));
  };
  const auto same_kind = [&](Index<Trial> a, Index<Trial> b) { return kind(a) == kind(b); };
  std::ranges::stable_sort(trials, {}, kind);
  BlockPairs pairs;
  for (const auto alike : trials | std::views::chunk_by(same_kind)) {
    const std::size_t most = plan_.trials[alike.front()].slice() ? alike.size() : kBatchTrials;
    for (const auto members : alike | std::views::chunk(most)) add_batch(members, pairs);
  }
}

void Work::add_batch(std::span<const Index<Trial>> trials, BlockPairs& pairs) {
  const Trial& first = plan_.trials[trials.front()];
  Batch batch{
      .condition = first.condition, .trials = {std::from_range, trials}, .slices = slice_group(first)};
  Hasher hasher;
  double passes = 0;
  for (const Index<Trial> trial : trials) {
    hasher.add(plan_.trials[trial].key);
    passes += computed_fraction(plan_, plan_.trials[trial]);
  }
  batch.key = hasher.hex();
  const Condition& condition = plan_.conditions[batch.condition];
  for (const auto& [index, positions] : plan_.samples[condition.sample].blocks) {
    const Block& block = plan_.blocks[index];
    if (batch.slices) {
      if (!pairs.contains(index)) pairs[index] = block.pairs_to_run();
      batch.flops.push_back(slice_flops(plan_.architecture(block.model), pairs[index],
                                        plan_.slice_groups[*batch.slices].slices, condition.metrics));
    } else {
      double readout = 0;
      for (const Metric metric : condition.metrics) readout += block.cost.readout_flops(metric);
      batch.flops.push_back(passes * block.cost.pass_flops(condition.intervention.fill).forward +
                            static_cast<double>(trials.size()) * readout);
    }
  }
  batches_.add(std::move(batch));
}

std::optional<Index<MeanSource>> Work::local_means(Sum sum) const {
  const auto* batch = std::get_if<Index<Batch>>(&sum);
  return batch && means_are_local_ ? plan_.conditions[batches_[*batch].condition].means : std::nullopt;
}

// The scheduler keeps the units of one block on one rank. Units that need the same local means are therefore
// all given the first block of those means, so that few ranks have to compute them.
WorkItem Work::item(const Unit& unit) const {
  Index<Block> block = unit.block;
  if (const auto means = local_means(unit.sum))
    block = plan_.samples[plan_.means[*means].samples.front()].blocks.front().block;
  return {.model = plan_.blocks[block].model, .block = static_cast<int>(block.value), .cost = unit.flops};
}

std::set<Sum> Work::needs(Sum sum) const {
  std::set<Sum> sums;
  match(
      sum, [](Index<MeanSource>) {},
      [&](Index<ScoreSource> scores) {
        const DiscoveredScores* source = plan_.scores[scores].discovered();
        if (source && source->means && missing_scores_.contains(scores)) sums.insert(*source->means);
      },
      [&](Index<Batch> batch) {
        const auto& means = plan_.conditions[batches_[batch].condition].means;
        if (means && !means_are_local_) sums.insert(*means);
        for (const Index<Trial> trial : batches_[batch].trials) {
          const auto scores = plan_.trials[trial].scores();
          if (scores && plan_.scores[*scores].is_stored() && sums.insert(*scores).second)
            sums.merge(needs(*scores));
        }
      });
  return sums;
}

SumLayout Work::layout(Sum sum) const {
  return match(
      sum,
      [&](Index<ScoreSource> index) -> SumLayout {
        const ScoreSource& source = plan_.scores[index];
        if (source.trained()) return {.key = source.key, .rows = 1, .width = source.entries()};
        // A partial sum holds whole rows, and a unit of `exact` scores only a few entries.
        const std::size_t rows = source.discovered()->is_exact() ? source.entries() : 1;
        return {.key = source.key,
                .samples = {source.discovered()->sample},
                .rows = rows,
                .width = source.entries() / rows};
      },
      [&](Index<MeanSource> index) -> SumLayout {
        const MeanSource& source = plan_.means[index];
        return {.key = source.key,
                .samples = source.samples,
                .rows = static_cast<std::size_t>(source.bins.size()),
                .width = mean_width(plan_.architecture(plan_.samples[source.samples.front()].site.model),
                                    source.bins.options())};
      },
      [&](Index<Batch> index) -> SumLayout {
        const Condition& condition = plan_.conditions[batches_[index].condition];
        return {.key = batches_[index].key,
                .samples = {condition.sample},
                .rows = plan_.samples[condition.sample].pairs.size() + kCountRows,
                .width = batches_[index].trials.size() * condition.metrics.size()};
      });
}

std::optional<Attribution> Work::attribution(const Unit& unit) const {
  const auto* index = std::get_if<Index<ScoreSource>>(&unit.sum);
  if (index == nullptr) return std::nullopt;
  const ScoreSource& source = plan_.scores[*index];
  Attribution attribution = source.discovered()->attribution;
  if (!source.discovered()->is_exact()) return attribution;
  attribution.first_member = unit.first_member;
  attribution.end_member =
      std::min(unit.first_member + kExactMembers, member_count(source.graph, attribution.level));
  return attribution;
}

double Work::flops(const Unit& unit) const {
  const Block& block = plan_.blocks[unit.block];
  const double engine_flops = match(
      unit.sum, [](Index<MeanSource>) { return 0.0; },
      [&](Index<ScoreSource>) {
        return attribution_flops(plan_.architecture(block.model), *attribution(unit), block.cost);
      },
      [&](Index<Batch> batch) { return batches_[batch].flops[unit.ordinal]; });
  return kUnitOverhead * block.cost.reference_flops + engine_flops;
}

std::vector<Unit> Work::units(Sum sum) const {
  std::size_t members = 1;  // that `exact` knocks out; other sums have one unit per block
  if (const auto* index = std::get_if<Index<ScoreSource>>(&sum)) {
    const ScoreSource& source = plan_.scores[*index];
    if (source.discovered() && source.discovered()->is_exact())
      members = member_count(source.graph, source.discovered()->attribution.level);
  }
  std::vector<Unit> units;
  for (const Index<Sample> sample : layout(sum).samples) {
    for (const auto& [block, positions] : plan_.samples[sample].blocks) {
      for (std::size_t first = 0; first < members; first += kExactMembers) {
        const int ordinal = std::ssize(units);
        units.push_back(
            {.sum = sum, .ordinal = ordinal, .block = block, .positions = positions, .first_member = first});
        units.back().flops = flops(units.back());
      }
    }
  }
  return units;
}

std::vector<Unit> Work::new_units(std::size_t round) const {
  std::vector<Unit> all;
  for (const Sum sum : rounds_[round].sums) {
    const auto* scores = std::get_if<Index<ScoreSource>>(&sum);
    const bool stored = scores != nullptr && !missing_scores_.contains(*scores);
    if (!stored && needed_in_.at(sum).first == round) all.append_range(units(sum));
  }
  return all;
}

}  // namespace circuitsweep
