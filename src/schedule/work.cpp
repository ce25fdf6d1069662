#include "schedule/work.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/hash.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kBatchTrials = 32;
constexpr std::size_t kExactMembers = 64;  // knocked out in one unit
constexpr std::size_t kUnitsPerRank = 40;  // enough that ranks seldom wait for a phase's last unit

// About how much of the model a circuit makes the engine compute.
double computed_share(const Plan& plan, const Trial& trial) {
  if (trial.kind != Trial::Kind::Fixed && trial.kind != Trial::Kind::Ranked) return 0;
  const Level level = trial.fixed ? Level::Node : trial.level;
  const double share = trial.fixed
                           ? static_cast<double>(count_nodes(*trial.fixed)) / trial.fixed->graph().sources()
                           : trial.share;
  if (share == 0 || (share == 1 && level == Level::Edge)) return 0;
  if (plan.conditions[trial.condition].intervention.fixes_circuit) return 1;
  return level == Level::Node ? std::sqrt(share) : std::min(1.0, 1.5 * std::pow(share, 0.3));
}

struct RoundSize {
  std::size_t bytes = 0;
  std::size_t weights = 0;
  std::size_t units = 0;
};

// A round ends at a new model or at its limits, unless there are too few units yet for the ranks and
// memory is to spare. It stretches further to take the `last_few` units, for which most ranks would stand
// idle.
bool has_room(const RoundSize& held, const RoundSize& more, const RoundLimits& limits, bool last_few) {
  const std::size_t bytes = held.bytes + more.bytes;
  const bool slight = more.bytes <= limits.round_bytes / limits.round_units;  // beside, say, very large means
  if (more.weights == 0 && (bytes <= limits.round_bytes || slight) && held.units < limits.round_units)
    return true;
  return held.units < (last_few ? 2 : 1) * kUnitsPerRank * (limits.ranks - 1) &&
         held.weights + more.weights + bytes * limits.node_ranks <= limits.node_memory / (last_few ? 3 : 4);
}

// Models with equal weights share their equal blocks, so a block's model need not be its sample's.
std::set<int> models_of(const Plan& plan, const Work& work, Sum sum) {
  std::set<int> models;
  if (const int means = work.own_means(sum); means != kNone)
    models = models_of(plan, work, {Sum::Kind::Means, means});
  for (const int sample : work.layout(sum).samples) {
    for (const Sample::Piece& piece : plan.samples[sample].pieces)
      models.insert(plan.blocks[piece.block].model);
  }
  return models;
}

}  // namespace

std::size_t weight_bytes(const Plan& plan, int model) {
  return Weights::size(plan.architecture(model), plan.job().models[model].dtype);
}

Backlog find_backlog(const Plan& plan, const Results& results, const std::vector<bool>& wanted,
                     Horizon horizon) {
  std::set<int> scores;
  std::vector<bool> needed(plan.trials.size());
  for (std::size_t index = 0; index < plan.cells.size(); ++index) {
    if (!wanted[index]) continue;
    for (const int trial : trials_of(plan, plan.cells[index], horizon)) {
      needed[trial] = true;
      const int source = plan.trials[trial].scores;
      if (source != kNone && !results.has_scores(source)) scores.insert(source);
    }
  }
  Backlog backlog{.scores = {scores.begin(), scores.end()}};
  for (int trial = 0; trial < plan.trials.size(); ++trial) {
    if (needed[trial] && !results.has_trial(trial)) backlog.trials.push_back(trial);
  }
  return backlog;
}

Work::Work(const Plan& plan, const Backlog& backlog, const RoundLimits& limits)
    : plan_(plan), missing_scores_(backlog.scores.begin(), backlog.scores.end()) {
  add_batches(backlog);
  shares_means_ = !means_starve_ranks(limits);
  add_rounds(limits);
}

// With few means, too many ranks would repeat the reference runs behind each.
bool Work::means_starve_ranks(const RoundLimits& limits) const {
  constexpr std::size_t kMostRanksForOne = 4;
  std::set<int> sources;
  std::size_t bytes = 0;
  std::size_t unit_count = 0;
  for (const Batch& batch : batches_) {
    const Condition& condition = plan_.conditions[batch.condition];
    unit_count += plan_.samples[condition.sample].pieces.size();
    if (condition.means != kNone && sources.insert(condition.means).second)
      bytes += layout({Sum::Kind::Means, condition.means}).bytes();
  }
  const std::size_t rounds =
      bytes / std::max<std::size_t>(limits.round_bytes, limits.node_memory / 4 / limits.node_ranks);
  return rounds > 1 && unit_count / rounds < kUnitsPerRank / 8 * (limits.ranks - 1) &&
         std::cmp_greater_equal(sources.size() * kMostRanksForOne, limits.ranks);
}

int Work::own_means(Sum sum) const {
  return shares_means_ || sum.kind != Sum::Kind::Values ? kNone
                                                        : plan_.conditions[batch(sum).condition].means;
}

// Units that need the same means of their own pass for those of one block, so that they stay together.
Task Work::task(const Unit& unit) const {
  int block = unit.piece->block;
  if (const int means = own_means(unit.sum); means != kNone)
    block = plan_.samples[plan_.means[means].samples.front()].pieces.front().block;
  return {plan_.blocks[block].model, block, unit.flops};
}

// A batch is stored whole, so a resumed job cuts the same batches again and finds its units' shares.
void Work::add_batches(const Backlog& backlog) {
  std::vector<int> trials = backlog.trials;
  std::ranges::stable_sort(trials, {}, [&](int trial) { return plan_.trials[trial].condition; });
  for (const int trial : trials) {
    const int condition = plan_.trials[trial].condition;
    if (batches_.empty() || batches_.back().condition != condition ||
        batches_.back().trials.size() == kBatchTrials) {
      batches_.push_back({.condition = condition});
    }
    batches_.back().trials.push_back(trial);
  }
  for (Batch& batch : batches_) {
    Hasher hasher;
    for (const int trial : batch.trials) {
      hasher.add(plan_.trials[trial].key);
      batch.passes += computed_share(plan_, plan_.trials[trial]);
    }
    batch.key = hasher.hex();
  }
}

void Work::add_rounds(const RoundLimits& limits) {
  RoundSize held;
  const auto growth = [&](const Round& round, const std::set<Sum>& sums) {
    RoundSize more;
    std::set<int> models = round.models;
    for (const Sum sum : sums) {
      if (round.sums.contains(sum)) continue;
      more.bytes += layout(sum).bytes();
      for (const int model : models_of(plan_, *this, sum))
        more.weights += models.insert(model).second ? weight_bytes(plan_, model) : 0;
      more.units += units(sum).size();
    }
    return more;
  };
  std::size_t left = batches_.size();
  std::size_t left_before_round = left;
  const auto add = [&](const std::set<Sum>& sums) {
    if (rounds_.empty() ||
        !has_room(held, growth(rounds_.back(), sums), limits, 4 * left < left_before_round)) {
      rounds_.emplace_back();
      held = {};
      left_before_round = left;
    }
    const RoundSize more = growth(rounds_.back(), sums);
    held = {held.bytes + more.bytes, held.weights + more.weights, held.units + more.units};
    for (const Sum sum : sums) {
      rounds_.back().sums.insert(sum);
      rounds_.back().models.merge(models_of(plan_, *this, sum));
      spans_.try_emplace(sum, rounds_.size() - 1, 0).first->second.second = rounds_.size() - 1;
    }
  };
  for (int index = 0; index < std::ssize(batches_); ++index) {
    std::set<Sum> sums = needs(batches_[index]);
    sums.insert({Sum::Kind::Values, index});
    add(sums);
    --left;
  }
  for (const int source : missing_scores_) {
    std::set<Sum> sums;
    add_scores(source, sums);
    if (!spans_.contains({Sum::Kind::Scores, source})) add(sums);
  }
}

void Work::add_scores(int source, std::set<Sum>& sums) const {
  sums.insert({Sum::Kind::Scores, source});
  const int means = plan_.scores[source].means;
  if (means != kNone && missing_scores_.contains(source)) sums.insert({Sum::Kind::Means, means});
}

std::set<Sum> Work::needs(const Batch& batch) const {
  std::set<Sum> sums;
  if (const int means = plan_.conditions[batch.condition].means; means != kNone && shares_means_)
    sums.insert({Sum::Kind::Means, means});
  for (const int trial : batch.trials) {
    const int source = plan_.trials[trial].scores;
    if (source != kNone && plan_.scores[source].discovered()) add_scores(source, sums);
  }
  return sums;
}

SumLayout Work::layout(Sum sum) const {
  if (sum.kind == Sum::Kind::Scores) {
    const ScoreSource& source = plan_.scores[sum.source];
    // A unit of `exact` scores few entries, so there each is a row.
    const std::size_t rows = source.is_exact() ? source.graph.entries() : 1;
    return {source.key, {source.sample}, rows, source.graph.entries() / rows};
  }
  if (sum.kind == Sum::Kind::Means) {
    const MeanSource& source = plan_.means[sum.source];
    return {source.key, source.samples, static_cast<std::size_t>(source.slots.size()),
            mean_width(plan_.architecture(plan_.samples[source.samples.front()].model))};
  }
  const Condition& condition = plan_.conditions[batch(sum).condition];
  return {batch(sum).key,
          {condition.sample},
          plan_.samples[condition.sample].pairs.size() + kCountRows,
          batch(sum).trials.size() * condition.metrics.size()};
}

Attribution Work::attribution(const Unit& unit) const {
  const ScoreSource& source = plan_.scores[unit.sum.source];
  Attribution attribution = source.attribution;
  if (!source.is_exact()) return attribution;
  attribution.first_member = unit.first_member;
  attribution.end_member =
      std::min(unit.first_member + kExactMembers, member_count(source.graph, attribution.level));
  return attribution;
}

// Beyond the block's reference runs, which its units share.
double Work::flops(const Unit& unit) const {
  const Sum sum = unit.sum;
  const Block& block = plan_.blocks[unit.piece->block];
  const BlockCost& cost = block.cost;
  constexpr double kLeast = 0.02;  // of the reference runs: no unit is free
  double flops = kLeast * cost.reference_flops;
  if (sum.kind == Sum::Kind::Scores)
    flops += attribution_flops(plan_.architecture(block.model), attribution(unit), cost);
  if (sum.kind == Sum::Kind::Values) {
    const bool ablates = is_ablation(plan_.conditions[batch(sum).condition].intervention.fill);
    flops += batch(sum).passes * (ablates ? cost.ablation_flops : cost.patching_flops);
  }
  return flops;
}

std::vector<Unit> Work::units(Sum sum) const {
  std::size_t members = 1;
  if (sum.kind == Sum::Kind::Scores && plan_.scores[sum.source].is_exact())
    members = member_count(plan_.scores[sum.source].graph, plan_.scores[sum.source].attribution.level);
  std::vector<Unit> units;
  for (const int sample : layout(sum).samples) {
    for (const Sample::Piece& piece : plan_.samples[sample].pieces) {
      for (std::size_t first = 0; first < members; first += kExactMembers) {
        Unit unit{
            .sum = sum, .piece = &piece, .ordinal = static_cast<int>(units.size()), .first_member = first};
        unit.flops = flops(unit);
        units.push_back(unit);
      }
    }
  }
  return units;
}

std::vector<Unit> Work::new_units(std::size_t round) const {
  std::vector<Unit> all;
  for (const Sum sum : rounds_[round].sums) {
    const bool stored = sum.kind == Sum::Kind::Scores && !missing_scores_.contains(sum.source);
    if (stored || spans_.at(sum).first != round) continue;
    for (const Unit& unit : units(sum)) all.push_back(unit);
  }
  return all;
}

}  // namespace circuitsweep
