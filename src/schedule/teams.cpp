#include "schedule/teams.h"

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "schedule/work.h"

namespace circuitsweep {
namespace {

// A round takes the trainings of one more model until it has this many for each rank but one, as long as its
// weights fit in this part of the node's memory.
constexpr std::size_t kTrainingsPerRank = 4;
constexpr std::size_t kWeightsDivisor = 4;
// A second round must promise to cut the time to this fraction, because the ranks of a team wait at every
// step, and all ranks wait between two rounds.
constexpr double kWorthSecondRound = 0.9;

int most_microbatches_of_a_rank(const TrainingCost& cost, int ranks) {
  return (cost.microbatches + ranks - 1) / ranks;
}

double flops_on(const TrainingCost& cost, int ranks) {
  return cost.flops * most_microbatches_of_a_rank(cost, ranks) / cost.microbatches;
}

// Each spare rank joins the team that would end last, among those that have a microbatch for it.
TrainingRound one_round(std::span<const PlannedTraining> trainings, int ranks) {
  TrainingRound round{.trainings = {std::from_range, trainings},
                      .teams = std::vector(std::min<std::size_t>(trainings.size(), ranks), 1)};
  const auto need = [&](std::size_t team) {
    const TrainingCost& cost = trainings[team].cost;
    return round.teams[team] < cost.microbatches ? flops_on(cost, round.teams[team]) : -1;
  };
  for (auto spare = ranks - std::ssize(trainings); spare > 0; --spare) {
    const std::size_t team = std::ranges::max(std::views::iota(0UZ, round.teams.size()), {}, need);
    if (need(team) < 0) break;
    ++round.teams[team];
  }
  return round;
}

}  // namespace

std::set<int> TrainingRound::models() const {
  return {std::from_range, trainings | std::views::transform(&PlannedTraining::model)};
}

double TrainingRound::longest_flops() const {
  std::vector<double> busy(teams.size());
  for (const PlannedTraining& training : trainings) {
    const auto team = std::ranges::min_element(busy);
    *team += flops_on(training.cost, teams[team - busy.begin()]);
  }
  return std::ranges::max(busy);
}

TrainingInputs training_inputs(const Plan& plan, Index<ScoreSource> scores) {
  const TrainedScores& source = *plan.scores[scores].trained();
  const Sample& rows = plan.samples[source.sample];
  return {.model = plan.architecture(rows.site.model),
          .device = plan.inputs->device,
          .pairs = copy_pairs(rows.pairs),
          .settings = source.settings};
}

// Nine equal trainings would take eight ranks twice as long as eight do, and one long training would keep
// them all waiting. So a few of the costliest may get a round of their own, in which they have teams.
std::vector<TrainingRound> form_teams(std::vector<PlannedTraining> trainings, int ranks) {
  std::ranges::stable_sort(trainings, std::greater(),
                           [](const PlannedTraining& it) { return it.cost.flops; });
  const std::span all(trainings);
  std::vector best{one_round(all, ranks)};
  double least = kWorthSecondRound * best.front().longest_flops();
  for (std::size_t few = 1; few < std::min<std::size_t>(all.size(), ranks); ++few) {
    std::vector two{one_round(all.first(few), ranks), one_round(all.subspan(few), ranks)};
    const double flops = two.front().longest_flops() + two.back().longest_flops();
    if (flops >= least) continue;
    least = flops;
    best = std::move(two);
  }
  return best;
}

std::vector<TrainingRound> training_rounds(const Plan& plan, const std::set<Index<ScoreSource>>& scores,
                                           const RoundLimits& limits) {
  std::map<int, std::vector<PlannedTraining>> by_model;
  for (const Index<ScoreSource> index : scores) {
    const TrainedScores* source = plan.scores[index].trained();
    if (source == nullptr) continue;
    const int model = plan.samples[source->sample].site.model;
    by_model[model].push_back({index, model, training_cost(training_inputs(plan, index))});
  }
  std::vector<std::vector<PlannedTraining>> groups;
  std::size_t weights = 0;  // of the last group
  for (const auto& [model, trainings] : by_model) {
    weights += weight_bytes(plan, model);
    if (groups.empty() || !limits.rounds_may_grow || weights > limits.node_memory / kWeightsDivisor ||
        groups.back().size() >= kTrainingsPerRank * (limits.ranks - 1)) {
      groups.emplace_back();
      weights = weight_bytes(plan, model);
    }
    groups.back().append_range(trainings);
  }
  std::vector<TrainingRound> rounds;
  for (const auto& group : groups) rounds.append_range(form_teams(group, limits.ranks));
  return rounds;
}

}  // namespace circuitsweep
