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
  // The unit_ranks of the scores: one list for all sizes, or one for each. A file circuit's is empty.
  std::vector<std::vector<double>> ranks;

  const std::vector<double>& ranks_at(int size) const { return ranks[ranks.size() > 1 ? size : 0]; }
  std::size_t bytes() const {
    return sizes.size() * sizes.front().bytes() + ranks.size() * ranks.front().size() * sizeof(double);
  }
};
using Circuits = std::vector<std::shared_ptr<const SeedCircuits>>;  // by seed

// The trials that give one seed's scores: that of the first listed size, or of each size if each is trained.
using SeedTrials = std::vector<const Trial*>;

// By seed. The result is empty if any trial was not measured, and on a control dataset, whose circuits come
// from other datasets.
std::vector<SeedTrials> measured_trials(const Plan& plan, const Scorer& scorer, const Series& series) {
  std::vector<SizePair> sizes = common_sizes(plan, series, series);
  if (sizes.empty() || plan.dataset_of(series).control) return {};
  if (!traits(plan.entry_of(series).method).trains_each_size) sizes.resize(1);
  std::vector<SeedTrials> trials(series.seeds);
  for (int seed = 0; seed < series.seeds; ++seed) {
    for (const SizePair& size : sizes) {
      const Cell& cell = plan.cell_at(series, size.first, seed, 0);
      if (!scorer.is_measured(cell)) return {};
      trials[seed].push_back(&plan.trials[*cell.raw]);
    }
  }
  return trials;
}

bool same_source(const Trial* a, const Trial* b) {
  if (a->file() && b->file()) return a->file()->key == b->file()->key;
  return a->scores() == b->scores() &&
         (a->ranked() == nullptr || a->ranked()->ranking == b->ranked()->ranking);
}

bool same_sources(const SeedTrials& a, const SeedTrials& b) { return std::ranges::equal(a, b, same_source); }

// Makes the circuits of a series. Each set of scores is ranked only once, as far as memory allows.
class CircuitSets {
 public:
  CircuitSets(const Plan& plan, const Results& results) : plan_(plan), results_(results) {}

  Circuits of(const Series& series, const std::vector<SeedTrials>& seeds) {
    Circuits circuits;
    for (const SeedTrials& trials : seeds) {
      const Key key(series.first_cell,
                    Sources(std::from_range, trials | std::views::transform(&Trial::scores)));
      const auto* held = held_.find(key);
      if (held == nullptr) {
        const auto made = std::make_shared<const SeedCircuits>(make(series, trials));
        held = &held_.insert(key, made, made->bytes());
      }
      circuits.push_back(*held);
    }
    return circuits;
  }

 private:
  using Sources = std::vector<std::optional<Index<ScoreSource>>>;
  using Key = std::pair<Index<Cell>, Sources>;

  SeedCircuits make(const Series& series, const SeedTrials& trials) const {
    const std::size_t bound = score_entries(plan_.graph(series.site.model), series.level);
    if (const CircuitFile* file = trials.front()->file())
      return {.sizes = {MemberSet(members_of(file->circuit), bound)}, .ranks = {{}}};
    SeedCircuits circuits;
    Order order;
    for (const auto& [index, size] : std::views::enumerate(plan_.entry_of(series).sizes)) {
      if (index < std::ssize(trials)) {
        const Scores scores = results_.scores(trials[index]->scores().value());
        order = rank(scores, series.level, *series.ranking);
        circuits.ranks.push_back(unit_ranks(ranking_keys(scores, series.level, *series.ranking)));
      }
      const std::size_t members = order.members.size();
      const std::size_t count = size.is_listed() ? size.count(members, "") : size.is_tau() ? members : 0;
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

// The mean correlation of the scores at each of the sizes. It is computed once if no scores depend on the
// size.
std::vector<double> mean_spearmans(const Matches& matches, const std::vector<SizePair>& sizes) {
  const bool by_size = matches.front().first->ranks.size() > 1 || matches.front().second->ranks.size() > 1;
  std::vector<double> means;
  for (const SizePair& size : sizes) {
    const auto correlation = [&](const auto& match) {
      return spearman(match.first->ranks_at(size.first), match.second->ranks_at(size.second))
          .value_or(kNoValue);
    };
    means.push_back(by_size || means.empty() ? mean_of(matches, correlation) : means.front());
  }
  return means;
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
  const std::vector<SizePair> sizes = common_sizes(plan, series, series);
  for (const auto& [size, correlation] : std::views::zip(sizes, mean_spearmans(matches, sizes))) {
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
  const std::vector<SizePair> sizes = common_sizes(plan, first, second);
  for (const auto& [size, correlation] : std::views::zip(sizes, mean_spearmans(matches, sizes))) {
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
    const std::vector<SeedTrials> trials = measured_trials(plan, scorer, series);
    if (std::ranges::adjacent_find(trials, std::not_fn(same_sources)) == trials.end()) continue;
    add_stability(table, plan, series, CircuitSets(plan, scorer.results()).of(series, trials));
  }
  return table;
}

CsvText<OverlapRow> overlap_table(const Plan& plan, const Scorer& scorer) {
  CsvText<OverlapRow> table;
  CircuitSets sets(plan, scorer.results());
  for (const auto& [first, second] : series_pairs(plan, {"model", "dataset", "circuit", "ranking"})) {
    if (plan.graph(first->site.model) != plan.graph(second->site.model) ||
        plan.members_of(*first) != plan.members_of(*second))
      continue;
    const std::vector<SeedTrials> a = measured_trials(plan, scorer, *first);
    const std::vector<SeedTrials> b = measured_trials(plan, scorer, *second);
    if (a.empty() || b.empty()) continue;
    if (first->circuit == second->circuit && std::ranges::equal(a, b, same_sources)) continue;
    const Circuits of_a = sets.of(*first, a);
    const Circuits of_b = sets.of(*second, b);
    Matches matches;
    for (int seed = 0; seed < first->seeds; ++seed) matches.emplace_back(of_a[seed].get(), of_b[seed].get());
    add_overlaps(table, plan, *first, *second, matches);
  }
  return table;
}

}  // namespace circuitsweep
