#include "schedule/work.h"

// How Work groups its sums into rounds.
namespace circuitsweep {
namespace {

// Ranks stand idle at the end of each phase, so a round may grow past its limits until it has enough units,
// as long as its weights and its sums fit in a part of the node's memory.
struct Allowance {
  std::size_t units_per_rank;
  std::size_t memory_divisor;
};
constexpr Allowance kUsualAllowance{.units_per_rank = 40, .memory_divisor = 4};
// A round gets this larger allowance once fewer than 1 / kTailDivisor of the batches that were waiting at its
// start still wait. It can then take those too, which would otherwise make a last round with most ranks idle.
constexpr Allowance kTailAllowance{.units_per_rank = 80, .memory_divisor = 3};
constexpr std::size_t kTailDivisor = 4;

// Means become local if the rounds would have fewer units per rank than this ...
constexpr std::size_t kStarvingUnitsPerRank = 5;
// ... unless more ranks than this would then repeat the reference runs behind each set of means.
constexpr std::size_t kMaxRanksPerMeans = 4;

struct RoundSize {
  std::size_t sum_bytes = 0;  // per rank
  std::size_t weight_bytes = 0;
  std::size_t units = 0;
};

bool has_room(const RoundSize& held, const RoundSize& more, const RoundLimits& limits, Allowance allowance) {
  const std::size_t sum_bytes = held.sum_bytes + more.sum_bytes;
  const bool needs_no_new_model = more.weight_bytes == 0;
  // Very large means can exceed the limit alone, and the small batches that need them must still join them.
  const bool is_small = more.sum_bytes <= limits.round_bytes / limits.round_units;
  if (needs_no_new_model && (sum_bytes <= limits.round_bytes || is_small) && held.units < limits.round_units)
    return true;
  const std::size_t node_bytes = held.weight_bytes + more.weight_bytes + sum_bytes * limits.node_ranks;
  return limits.rounds_may_grow && held.units < allowance.units_per_rank * (limits.ranks - 1) &&
         node_bytes <= limits.node_memory / allowance.memory_divisor;
}

// Models with equal weights have their equal blocks in common, so a block's model need not be its sample's.
std::set<int> models_of(const Plan& plan, const Work& work, Sum sum) {
  std::set<int> models;
  if (const auto means = work.local_means(sum)) models = models_of(plan, work, *means);
  for (const Index<Sample> sample : work.layout(sum).samples) {
    for (const auto& [block, positions] : plan.samples[sample].blocks)
      models.insert(plan.blocks[block].model);
  }
  return models;
}

// What `sums` would add to a round.
RoundSize growth(const Plan& plan, const Work& work, const Round& round, const std::set<Sum>& sums) {
  RoundSize more;
  std::set<int> models = round.models;
  for (const Sum sum : sums) {
    if (round.sums.contains(sum)) continue;
    more.sum_bytes += work.layout(sum).bytes();
    more.units += work.units(sum).size();
    for (const int model : models_of(plan, work, sum)) {
      if (models.insert(model).second) more.weight_bytes += weight_bytes(plan, model);
    }
  }
  return more;
}

}  // namespace

bool Work::means_starve_ranks(const RoundLimits& limits) const {
  std::set<Index<MeanSource>> sources;
  std::size_t mean_bytes = 0;
  std::size_t batch_units = 0;
  for (const Batch& batch : batches_) {
    const Condition& condition = plan_.conditions[batch.condition];
    batch_units += plan_.samples[condition.sample].blocks.size();
    if (condition.means && sources.insert(*condition.means).second)
      mean_bytes += layout(*condition.means).bytes();
  }
  const std::size_t allowed_bytes = limits.node_memory / kUsualAllowance.memory_divisor / limits.node_ranks;
  const std::size_t rounds = mean_bytes / std::max(limits.round_bytes, allowed_bytes);
  return rounds > 1 && batch_units / rounds < kStarvingUnitsPerRank * (limits.ranks - 1) &&
         std::cmp_greater_equal(sources.size() * kMaxRanksPerMeans, limits.ranks);
}

// Each sum joins the last round, with the sums that it needs, or starts a new round if that has no room.
void Work::add_rounds(const RoundLimits& limits) {
  RoundSize held;
  std::size_t batches_left = batches_.size();
  std::size_t left_at_round_start = batches_left;
  const auto add = [&](Sum wanted) {
    std::set<Sum> sums = needs(wanted);
    sums.insert(wanted);
    const Allowance allowance =
        kTailDivisor * batches_left < left_at_round_start ? kTailAllowance : kUsualAllowance;
    if (rounds_.empty() || !has_room(held, growth(plan_, *this, rounds_.back(), sums), limits, allowance)) {
      rounds_.emplace_back();
      held = {};
      left_at_round_start = batches_left;
    }
    Round& round = rounds_.back();
    const RoundSize more = growth(plan_, *this, round, sums);
    held = {held.sum_bytes + more.sum_bytes, held.weight_bytes + more.weight_bytes, held.units + more.units};
    const std::size_t index = rounds_.size() - 1;
    for (const Sum sum : sums) {
      round.sums.insert(sum);
      round.models.merge(models_of(plan_, *this, sum));
      RoundRange& range = needed_in_.try_emplace(sum, RoundRange{.first = index}).first->second;
      range.last = index;
    }
  };
  for (const Index<Batch> batch : batches_.indices()) {
    add(batch);
    --batches_left;
  }
  // Scores that were lost are recomputed even if all their trials are stored, since the outputs hold them.
  for (const Index<ScoreSource> scores : missing_scores_) {
    if (!needed_in_.contains(scores) && plan_.scores[scores].discovered() != nullptr) add(scores);
  }
}

}  // namespace circuitsweep
