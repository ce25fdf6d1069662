#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>

#include "circuit/variants.h"
#include "stats/overlap.h"
#include "tables/series_pairs.h"
#include "tables/study_tables.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kHeldCircuitBytes = std::size_t{256} << 20;

// The circuits of one series under one seed.
struct SeedCircuits {
  std::vector<MemberSet> sizes;  // by size; the set of `smallest` is empty
  std::vector<double> ranks;     // unit_ranks of the scores; empty for a file circuit
};
using Circuits = std::vector<std::shared_ptr<const SeedCircuits>>;  // by seed

// The trial of the first listed size under each seed. The result is empty if any of them was not measured,
// and on a control dataset, whose circuits come from other datasets.
std::vector<const Trial*> measured_trials(const Plan& plan, const Scorer& scorer, const Series& series) {
  std::vector<const Trial*> trials;
  const std::vector<SizePair> sizes = common_sizes(plan, series, series);
  if (sizes.empty() || plan.dataset_of(series).control) return {};
  for (int seed = 0; seed < series.seeds; ++seed) {
    const Cell& cell = plan.cell_at(series, sizes.front().first, seed, 0);
    if (!scorer.is_measured(cell)) return {};
    trials.push_back(&plan.trials[*cell.raw]);
  }
  return trials;
}

bool same_source(const Trial* a, const Trial* b) {
  if (a->file() && b->file()) return a->file()->key == b->file()->key;
  return a->scores() == b->scores() &&
         (a->ranked() == nullptr || a->ranked()->ranking == b->ranked()->ranking);
}

// Makes the circuits of a series. Each set of scores is ranked only once, as far as memory allows.
class CircuitSets {
 public:
  CircuitSets(const Plan& plan, const Results& results) : plan_(plan), results_(results) {}

  Circuits of(const Series& series, const std::vector<const Trial*>& trials) {
    Circuits circuits;
    for (const Trial* trial : trials) {
      const Key key(series.first_cell, trial->scores());
      const auto* held = held_.find(key);
      if (held == nullptr) {
        auto made = std::make_shared<const SeedCircuits>(make(series, *trial));
        const std::size_t bytes =
            made->sizes.size() * made->sizes.front().bytes() + made->ranks.size() * sizeof(double);
        held = &held_.insert(key, std::move(made), bytes);
      }
      circuits.push_back(*held);
    }
    return circuits;
  }

 private:
  using Key = std::pair<Index<Cell>, std::optional<Index<ScoreSource>>>;

  SeedCircuits make(const Series& series, const Trial& trial) const {
    const std::size_t bound = plan_.graph(series.site.model).entries();
    if (trial.file()) return {{MemberSet(members_of(trial.file()->circuit), bound)}};
    const Scores scores = results_.scores(trial.scores().value());
    const Order order = rank(scores, series.level, *series.ranking);
    SeedCircuits circuits{.ranks = unit_ranks(ranking_keys(scores, series.level, *series.ranking))};
    for (const Size& size : plan_.entry_of(series).sizes) {
      const std::size_t count = size.is_smallest() ? 0 : size.count(order.members.size(), "");
      circuits.sizes.emplace_back(members_of(top(order, count)), bound);
    }
    return circuits;
  }

  const Plan& plan_;
  const Results& results_;
  Lru<std::shared_ptr<const SeedCircuits>, Key> held_{kHeldCircuitBytes};
};

// The result is empty if both circuits of any pair are empty.
Similarity similarity_of(const std::vector<Overlap>& overlaps) {
  const double jaccard = mean_of(overlaps, &Overlap::jaccard);
  if (std::isnan(jaccard)) return {};
  const auto [least, most] = std::ranges::minmax(overlaps, {}, &Overlap::jaccard);
  return {.jaccard = jaccard,
          .jaccard_min = least.jaccard(),
          .jaccard_max = most.jaccard(),
          .dice = mean_of(overlaps, &Overlap::dice)};
}

// The pairs of circuits that a row averages over.
using Matches = std::vector<std::pair<const SeedCircuits*, const SeedCircuits*>>;

double mean_spearman(const Matches& matches) {
  return mean_of(matches, [](const auto& match) {
    return spearman(match.first->ranks, match.second->ranks).value_or(kNoValue);
  });
}

std::vector<Overlap> overlaps_at(const Matches& matches, const SizePair& size, std::size_t members) {
  std::vector<Overlap> overlaps;
  for (const auto& [a, b] : matches)
    overlaps.push_back(overlap(a->sizes[size.first], b->sizes[size.second], members));
  return overlaps;
}

// Each seed is compared with up to kMaxCompared seeds before it.
void add_stability(CsvText<StabilityRow>& table, const Plan& plan, const Series& series,
                   const Circuits& seeds) {
  Matches matches;
  for (std::size_t second = 1; second < seeds.size(); ++second) {
    for (std::size_t first = second - std::min(second, kMaxCompared); first < second; ++first)
      matches.emplace_back(seeds[first].get(), seeds[second].get());
  }
  const double correlation = mean_spearman(matches);
  for (const SizePair& size : common_sizes(plan, series, series)) {
    const std::vector<Overlap> overlaps = overlaps_at(matches, size, plan.members_of(series));
    MemberSet in_every_seed = seeds.front()->sizes[size.first];
    MemberSet in_any_seed = in_every_seed;
    for (const auto& seed : seeds) {
      in_every_seed &= seed->sizes[size.first];
      in_any_seed |= seed->sizes[size.first];
    }
    StabilityRow row{labels_of(plan, plan.cell_at(series, size.first, 0, 0))};
    row.seeds = seeds.size();
    row.members = mean_of(seeds, [&](const auto& seed) { return seed->sizes[size.first].size(); });
    row.similarity = similarity_of(overlaps);
    row.jaccard_chance = mean_of(overlaps, &Overlap::jaccard_by_chance);
    row.spearman = correlation;
    row.in_every_seed = in_every_seed.size();
    row.in_any_seed = in_any_seed.size();
    table.add(row);
  }
}

void add_overlaps(CsvText<OverlapRow>& table, const Plan& plan, const Series& first, const Series& second,
                  const Matches& matches) {
  const auto side_of = [&](const Series& series) -> OverlapRow::Side {
    const CellLabels labels = labels_of(plan, plan.cells[series.first_cell]);
    return {labels.model, labels.dataset, labels.circuit, labels.ranking};
  };
  const double correlation = mean_spearman(matches);
  for (const SizePair& size : common_sizes(plan, first, second)) {
    const std::vector<Overlap> overlaps = overlaps_at(matches, size, plan.members_of(first));
    table.add({.a = side_of(first),
               .b = side_of(second),
               .level = first.level,
               .size = size.text,
               .seeds = matches.size(),
               .members_a = mean_of(overlaps, &Overlap::first),
               .members_b = mean_of(overlaps, &Overlap::second),
               .shared = mean_of(overlaps, &Overlap::shared),
               .shared_chance = mean_of(overlaps, &Overlap::shared_by_chance),
               .jaccard_chance = mean_of(overlaps, &Overlap::jaccard_by_chance),
               .similarity = similarity_of(overlaps),
               .spearman = correlation});
  }
}

}  // namespace

CsvText<StabilityRow> stability_table(const Plan& plan, const Scorer& scorer) {
  CsvText<StabilityRow> table;
  for (const Series& series : plan.series) {
    const std::vector<const Trial*> trials = measured_trials(plan, scorer, series);
    if (std::ranges::adjacent_find(trials, std::not_fn(same_source)) == trials.end()) continue;
    add_stability(table, plan, series, CircuitSets(plan, scorer.results()).of(series, trials));
  }
  return table;
}

CsvText<OverlapRow> overlap_table(const Plan& plan, const Scorer& scorer) {
  CsvText<OverlapRow> table;
  CircuitSets sets(plan, scorer.results());
  for (const auto& [first, second] : series_pairs(plan, {"model", "dataset", "circuit", "ranking"})) {
    if (plan.graph(first->site.model) != plan.graph(second->site.model)) continue;
    const std::vector<const Trial*> a = measured_trials(plan, scorer, *first);
    const std::vector<const Trial*> b = measured_trials(plan, scorer, *second);
    if (a.empty() || b.empty()) continue;
    if (first->circuit == second->circuit && std::ranges::equal(a, b, same_source)) continue;
    const Circuits of_a = sets.of(*first, a);
    const Circuits of_b = sets.of(*second, b);
    Matches matches;
    for (int seed = 0; seed < first->seeds; ++seed) matches.emplace_back(of_a[seed].get(), of_b[seed].get());
    add_overlaps(table, plan, *first, *second, matches);
  }
  return table;
}

}  // namespace circuitsweep
