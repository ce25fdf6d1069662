#include "tables/scorer.h"

#include <ranges>
#include <utility>

namespace circuitsweep {
namespace {

std::string_view no_circuit_text(CellState state) {
  switch (state) {
    case CellState::NoSignal:
      return "no circuit: eap has no signal under kl (use eap-ig)";
    case CellState::NoSize:
      return "no circuit: no size meets the threshold on the discovery rows";
    case CellState::NoCorrectRows:
      return "no score: the model gets none of the drawn rows right";
    case CellState::Ready:  // a settled cell without a circuit has neither of these two
    case CellState::Pending:
    case CellState::NotFinite:
      break;
  }
  return status_text(ScoreStatus::NotFinite);
}

double chance_accuracy(const Sample& sample) {
  return mean_of(sample.pairs, [](const Pair* pair) {
    return static_cast<double>(pair->correct.size()) /
           static_cast<double>(pair->correct.size() + pair->incorrect.size());
  });
}

}  // namespace

std::vector<CurvePoint> curve_points(const Plan& plan, const Series& series) {
  std::vector<CurvePoint> points;
  const std::size_t members = plan.members_of(series);
  for (const auto& [index, size] : std::views::enumerate(plan.entry_of(series).sizes)) {
    if (!size.is_smallest()) points.push_back({static_cast<int>(index), size.fraction(members)});
  }
  return points;
}

const std::string* Scorer::failure(const Cell& cell) const {
  if (failures_.empty() || results_.has_cell(cell)) return nullptr;
  std::vector<std::string> keys;
  if (const auto source = plan_.scores_of(cell)) keys.push_back(plan_.scores[*source].key);
  for (const Index<Trial> trial : trials_of(plan_, cell)) keys.push_back(plan_.trials[trial].key);
  for (const std::string& key : keys) {
    if (const auto found = failures_.find(key); found != failures_.end()) return &found->second;
  }
  return nullptr;
}

bool Scorer::is_settled(const Cell& cell) const {
  return results_.has_cell(cell) || failure(cell) != nullptr;
}
bool Scorer::is_measured(const Cell& cell) const { return cell.raw && failure(cell) == nullptr; }

const Bootstrap& Scorer::bootstrap(Index<Sample> sample) {
  if (const Bootstrap* held = bootstraps_.find(sample)) return *held;
  const std::vector<std::int64_t> rows = source_rows(plan_.samples[sample]);
  return bootstraps_.insert(sample, Bootstrap(rows), rows.size() * kResamples);
}

Resampled Scorer::resample(const Cell& cell, Index<Trial> trial) {
  return bootstrap(plan_.sample_of(cell)).mean(results_.measured(trial, cell.metric).values);
}

// Means are kept because the clean, corrupt, empty and full runs serve many cells, and a circuit's run serves
// its curve and its comparisons too.
const Resampled& Scorer::held_mean(const Cell& cell, Index<Trial> trial) {
  const std::tuple key(plan_.sample_of(cell), trial, cell.metric);
  if (const Resampled* held = means_.find(key)) return *held;
  return means_.insert(key, resample(cell, trial), kResamples * sizeof(double));
}

Terms Scorer::terms(const Cell& cell, Index<Trial> trial) {
  constexpr std::size_t kFewExamples = 64;  // resampling so few again is cheaper than keeping the result
  const Anchors& anchors = plan_.anchors[cell.anchors];
  const bool few = plan_.evaluated_rows(cell).pairs.size() <= kFewExamples;
  return Terms{held_mean(cell, anchors.clean), held_mean(cell, anchors.corrupt),
               held_mean(cell, anchors.empty), held_mean(cell, anchors.full),
               few ? resample(cell, trial) : held_mean(cell, trial)};
}

ScoredCell Scorer::score(const Cell& cell) {
  const Index<Sample> sample = plan_.sample_of(cell);
  const Sample& rows = plan_.samples[sample];
  ScoredCell scored{.examples = rows.pairs.size(), .dropped = rows.dropped, .incorrect = rows.incorrect};
  if (const std::string* reason = failure(cell)) {
    scored.status = std::string(kFailedStatus) + *reason;
  } else if (!cell.raw) {
    scored.status = no_circuit_text(cell.state);
  } else {
    const Measured raw = results_.measured(*cell.raw, cell.metric);
    scored.terms = terms(cell, *cell.raw);
    scored.nodes = raw.nodes;
    scored.edges = raw.edges;
    scored.count = plan_.trials[*cell.raw].count();
    if (traits(plan_.metric_of(cell)).chance == Chance::FractionOfAnswers)
      scored.chance = chance_accuracy(rows);
  }
  if (cell.discovery) {
    const Sample& discovery = plan_.samples[*cell.discovery];
    scored.found_model = plan_.job().models[discovery.site.model].name;
    scored.found_dataset = plan_.job().datasets[discovery.site.dataset].name;
    const auto [known, added] = shared_rows_.try_emplace({*cell.discovery, sample});
    if (added) known->second = shared_rows(discovery, rows);
    scored.shared_rows = known->second;
  }
  return scored;
}

std::optional<Resampled> Scorer::score_of(const Cell& cell, std::optional<Index<Trial>> trial) {
  if (!is_measured(cell)) return std::nullopt;
  return resampled_score(terms(cell, *trial));
}

BySeed Scorer::scores(const Series& series, int size, int variant) {
  BySeed seeds;
  for (int seed = 0; seed < series.seeds; ++seed) {
    const Cell& cell = plan_.cell_at(series, size, seed, variant);
    std::optional<Resampled> score = score_of(cell, cell.raw);
    if (!score) return {};
    seeds.push_back(std::move(*score));
  }
  return seeds;
}

// The result is empty if any size has no score.
std::vector<ScoredSize> Scorer::curve(const Series& series, int seed, int variant) {
  std::vector<ScoredSize> points;
  for (const auto& [size, fraction] : curve_points(plan_, series)) {
    const Cell& cell = plan_.cell_at(series, size, seed, variant);
    std::optional<Resampled> score = score_of(cell, cell.raw);
    if (!score) return {};
    points.push_back({fraction, std::move(*score)});
  }
  return points;
}

Areas Scorer::areas(const Series& series, int variant) {
  const std::pair key(series.first_cell, variant);
  if (const Areas* held = areas_.find(key)) return *held;
  Areas all;
  for (int seed = 0; seed < series.seeds; ++seed) {
    const std::vector<ScoredSize> points = curve(series, seed, variant);
    all.has_curve.push_back(points.size() > 1);
    if (!all.has_curve.back()) continue;
    all.cpr.push_back(area_under(points, Area::Cpr));
    all.cmd.push_back(area_under(points, Area::Cmd));
  }
  return areas_.insert(key, std::move(all), 2 * kResamples * sizeof(double) * series.seeds);
}

}  // namespace circuitsweep
