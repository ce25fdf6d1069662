#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>

#include "circuit/variants.h"
#include "stats/overlap.h"
#include "tables/family_pairs.h"
#include "tables/study_tables.h"
#include "tables/table_fields.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kHeldBytes = std::size_t{256} << 20;

// One seed's circuits.
struct SeedCircuits {
  std::vector<MemberSet> sizes;  // that of `smallest` is empty
  std::vector<double> ranks;     // unit_ranks of the scores; empty for a fixed circuit
};
using Circuits = std::vector<std::shared_ptr<const SeedCircuits>>;  // by seed

std::size_t universe(const Plan& plan, const CellFamily& family) {
  return member_count(Graph::of(plan.architecture(family.model)), family.level);
}

// For each seed, the trial of a cell that was measured. Empty where a seed has none.
std::vector<const Trial*> measured_trials(const Plan& plan, const Scorer& scorer, const CellFamily& family) {
  std::vector<const Trial*> trials;
  const std::vector<SizePair> sizes = common_sizes(plan, family, family);
  if (sizes.empty() || plan.job().datasets[family.dataset].control) return {};
  for (int seed = 0; seed < family.seeds; ++seed) {
    const Cell& cell = plan.cells[family.cell(sizes.front().first, seed, 0)];
    if (!scorer.is_measured(cell)) return {};
    trials.push_back(&plan.trials[cell.raw]);
  }
  return trials;
}

bool same_source(const Trial* a, const Trial* b) {
  return a->fixed && b->fixed ? *a->fixed == *b->fixed : a->scores == b->scores && a->ranking == b->ranking;
}

// Ranks each set of scores once, as far as memory allows.
class CircuitSets {
 public:
  CircuitSets(const Plan& plan, const Results& results) : plan_(plan), results_(results) {}

  Circuits of(const CellFamily& family, const std::vector<const Trial*>& trials) {
    Circuits circuits;
    for (const Trial* trial : trials) {
      const std::string key = std::to_string(family.first_cell) + ' ' + std::to_string(trial->scores);
      const auto* held = held_.find(key);
      if (held == nullptr) {
        auto made = std::make_shared<const SeedCircuits>(make(family, *trial));
        const std::size_t bytes =
            made->sizes.size() * made->sizes.front().bytes() + made->ranks.size() * sizeof(double);
        held = &held_.insert(key, std::move(made), bytes);
      }
      circuits.push_back(*held);
    }
    return circuits;
  }

 private:
  SeedCircuits make(const CellFamily& family, const Trial& trial) const {
    const std::size_t bound = Graph::of(plan_.architecture(family.model)).entries();
    if (trial.fixed) return {{MemberSet(members_of(*trial.fixed), bound)}};
    const Scores scores = results_.scores(trial.scores);
    const Order order = rank(scores, trial.level, trial.ranking);
    SeedCircuits circuits{.ranks = unit_ranks(ranking_keys(scores, trial.level, trial.ranking))};
    for (const Size& size : plan_.job().circuits[family.circuit].sizes) {
      const std::size_t count = size.is_smallest() ? 0 : size.count(order.members.size(), "");
      circuits.sizes.emplace_back(members_of(top(order, count)), bound);
    }
    return circuits;
  }

  const Plan& plan_;
  const Results& results_;
  Lru<std::shared_ptr<const SeedCircuits>> held_{kHeldBytes};
};

// NaN where any value is.
template <class Values, class Value>
double mean_of(const Values& values, Value value) {
  double sum = 0;
  for (const auto& each : values) sum += std::invoke(value, each);
  return sum / static_cast<double>(values.size());
}

// jaccard, jaccard_min, jaccard_max, dice
Fields similarity_fields(const std::vector<Overlap>& overlaps) {
  const double jaccard = mean_of(overlaps, &Overlap::jaccard);
  if (std::isnan(jaccard)) return Fields(4);
  const auto [least, most] = std::ranges::minmax(overlaps, {}, &Overlap::jaccard);
  return {number_field(jaccard), number_field(least.jaccard()), number_field(most.jaccard()),
          number_field(mean_of(overlaps, &Overlap::dice))};
}

using Matches = std::vector<std::pair<const SeedCircuits*, const SeedCircuits*>>;

std::string spearman_field(const Matches& matches) {
  return number_field(mean_of(matches, [](const auto& match) {
    return spearman(match.first->ranks, match.second->ranks).value_or(NAN);
  }));
}

std::vector<Overlap> overlaps_at(const Matches& matches, const SizePair& size, std::size_t members) {
  std::vector<Overlap> overlaps;
  for (const auto& [a, b] : matches)
    overlaps.push_back(overlap(a->sizes[size.first], b->sizes[size.second], members));
  return overlaps;
}

Fields core_fields(const Circuits& seeds, int size) {
  MemberSet core = seeds.front()->sizes[size];
  MemberSet any = core;
  for (const auto& seed : seeds) {
    core &= seed->sizes[size];
    any |= seed->sizes[size];
  }
  return {std::to_string(core.size()), std::to_string(any.size())};
}

std::string stability_lines(const Plan& plan, const CellFamily& family, const Circuits& seeds) {
  Matches matches;
  for (std::size_t second = 1; second < seeds.size(); ++second) {
    for (std::size_t first = second - std::min(second, kMaxCompared); first < second; ++first)
      matches.emplace_back(seeds[first].get(), seeds[second].get());
  }
  const std::string correlation = spearman_field(matches);
  std::string lines;
  for (const SizePair& size : common_sizes(plan, family, family)) {
    const std::vector<Overlap> overlaps = overlaps_at(matches, size, universe(plan, family));
    const double members =
        mean_of(seeds, [&](const auto& seed) { return static_cast<double>(seed->sizes[size.first].size()); });
    lines +=
        csv_line(label_fields(cell_labels(plan, plan.cells[family.cell(size.first, 0, 0)]),
                              {kSeedColumn, kInterventionColumn, kMetricColumn}) +
                 Fields{std::to_string(family.seeds), number_field(members)} + similarity_fields(overlaps) +
                 Fields{number_field(mean_of(overlaps, &Overlap::jaccard_by_chance)), correlation} +
                 core_fields(seeds, size.first));
  }
  return lines;
}

std::string overlap_lines(const Plan& plan, const CellFamily& first, const CellFamily& second,
                          const Matches& matches) {
  const auto named = [&](const CellFamily& family) {
    return chosen_labels(cell_labels(plan, plan.cells[family.first_cell]),
                         {kModelColumn, kDatasetColumn, kCircuitColumn, kRankingColumn});
  };
  const std::string correlation = spearman_field(matches);
  std::string lines;
  for (const SizePair& size : common_sizes(plan, first, second)) {
    const std::vector<Overlap> overlaps = overlaps_at(matches, size, universe(plan, first));
    const auto mean = [&](auto value) { return number_field(mean_of(overlaps, value)); };
    double p_value = 0;
    for (const Overlap& seed : overlaps) p_value = std::max(p_value, seed.p_value());
    lines +=
        csv_line(named(first) + named(second) +
                 Fields{std::string(name_in(kLevels, first.level)), size.text, std::to_string(first.seeds),
                        mean(&Overlap::first), mean(&Overlap::second), mean(&Overlap::shared),
                        mean(&Overlap::shared_by_chance), mean(&Overlap::jaccard_by_chance)} +
                 similarity_fields(overlaps) + Fields{correlation, number_field(p_value)});
  }
  return lines;
}

}  // namespace

std::string stability_table(const Plan& plan, const Scorer& scorer) {
  std::string text =
      "model,dataset,circuit,level,ranking,size,seeds,members,"
      "jaccard,jaccard_min,jaccard_max,dice,jaccard_chance,spearman,core,union\n";
  for (const CellFamily& family : plan.families) {
    const std::vector<const Trial*> trials = measured_trials(plan, scorer, family);
    if (std::ranges::adjacent_find(trials, std::not_fn(same_source)) == trials.end()) continue;
    text += stability_lines(plan, family, CircuitSets(plan, scorer.results()).of(family, trials));
  }
  return text;
}

std::string overlap_table(const Plan& plan, const Scorer& scorer) {
  std::string text =
      "model_a,dataset_a,circuit_a,ranking_a,model_b,dataset_b,circuit_b,ranking_b,level,size,seeds,"
      "members_a,members_b,shared,shared_chance,jaccard_chance,"
      "jaccard,jaccard_min,jaccard_max,dice,spearman,p_value\n";
  CircuitSets sets(plan, scorer.results());
  for (const auto& pair :
       family_pairs(plan, {kModelColumn, kDatasetColumn, kCircuitColumn, kRankingColumn})) {
    const CellFamily& first = plan.families[pair.first];
    const CellFamily& second = plan.families[pair.second];
    if (Graph::of(plan.architecture(first.model)) != Graph::of(plan.architecture(second.model))) continue;
    const std::vector<const Trial*> a = measured_trials(plan, scorer, first);
    const std::vector<const Trial*> b = measured_trials(plan, scorer, second);
    if (a.empty() || b.empty() || (first.circuit == second.circuit && std::ranges::equal(a, b, same_source)))
      continue;
    const Circuits of_a = sets.of(first, a);
    const Circuits of_b = sets.of(second, b);
    Matches matches;
    for (int seed = 0; seed < first.seeds; ++seed) matches.emplace_back(of_a[seed].get(), of_b[seed].get());
    text += overlap_lines(plan, first, second, matches);
  }
  return text;
}

}  // namespace circuitsweep
