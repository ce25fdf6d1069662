#include "tables/scorer.h"

#include <algorithm>
#include <format>
#include <utility>

namespace circuitsweep {
namespace {

std::string_view obstacle_text(Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::NoSignal:
      return "no circuit: eap has no signal under kl (use eap-ig)";
    case Obstacle::NoSize:
      return "no circuit: no size meets the threshold on the discovery rows";
    case Obstacle::NoCorrectRows:
      return "no score: the model gets none of the drawn rows right";
    case Obstacle::None:  // a settled cell without a circuit has neither of these two
    case Obstacle::Pending:
    case Obstacle::NotFinite:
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

CellLabels labels_of(const Plan& plan, const Cell& cell) {
  const Job& job = plan.job();
  const CellFamily& series = plan.families[cell.family];
  const CircuitEntry& circuit = job.circuits[series.circuit];
  const DatasetEntry& dataset = job.datasets[series.dataset];
  CellLabels labels;
  labels.model = job.models[series.model].name;
  labels.dataset = dataset.name;
  labels.circuit = circuit.name;
  if (series.home && dataset.control && !circuit.found_dataset)
    labels.circuit += '@' + job.datasets[series.home->dataset].name;
  labels.level = series.level;
  labels.ranking = series.ranking;
  if (series.ranking) labels.size = circuit.sizes[cell.size].text();
  labels.seed = job.seeds[cell.seed];
  labels.intervention = job.interventions[cell.intervention];
  labels.metric = dataset.metrics[cell.metric];
  return labels;
}

Scorer::Scorer(const Plan& plan, Results& results, Failures failures)
    : plan_(plan), results_(results), failures_(std::move(failures)) {}

const std::string* Scorer::failure(const Cell& cell) const {
  if (failures_.empty() || results_.has_cell(cell)) return nullptr;
  std::vector<std::string> keys;
  if (const int source = plan_.scores_of(cell); source != kNone) keys.push_back(plan_.scores[source].key);
  for (const int trial : trials_of(plan_, cell)) keys.push_back(plan_.trials[trial].key);
  for (const std::string& key : keys) {
    if (const auto found = failures_.find(key); found != failures_.end()) return &found->second;
  }
  return nullptr;
}

bool Scorer::is_settled(const Cell& cell) const {
  return results_.has_cell(cell) || failure(cell) != nullptr;
}
bool Scorer::is_measured(const Cell& cell) const { return cell.raw != kNone && failure(cell) == nullptr; }

const Bootstrap& Scorer::bootstrap(int sample) {
  const std::string key = std::to_string(sample);
  if (const Bootstrap* held = bootstraps_.find(key)) return *held;
  const std::vector<std::int64_t> rows = source_rows(plan_.samples[sample]);
  return bootstraps_.insert(key, Bootstrap(rows), rows.size() * kResamples);
}

Resampled Scorer::resample(const Cell& cell, int trial) {
  return bootstrap(plan_.baselines[cell.baseline].sample).mean(results_.measured(trial, cell.metric).values);
}

// Means are kept because the clean, corrupt, empty and full runs serve many cells, and a circuit's run serves
// its curve and its comparisons too.
const Resampled& Scorer::held_mean(const Cell& cell, int trial) {
  const int sample = plan_.baselines[cell.baseline].sample;
  const std::string key = std::format("{} {} {}", sample, trial, cell.metric);
  if (const Resampled* held = means_.find(key)) return *held;
  return means_.insert(key, resample(cell, trial), kResamples * sizeof(double));
}

Terms Scorer::terms(const Cell& cell, int trial) {
  constexpr std::size_t kFewExamples = 64;  // resampling so few again is cheaper than keeping the result
  const Baseline& baseline = plan_.baselines[cell.baseline];
  const bool few = plan_.samples[baseline.sample].pairs.size() <= kFewExamples;
  return Terms{held_mean(cell, baseline.clean), held_mean(cell, baseline.corrupt),
               held_mean(cell, baseline.empty), held_mean(cell, baseline.full),
               few ? resample(cell, trial) : held_mean(cell, trial)};
}

ScoredCell Scorer::score(const Cell& cell) {
  const int sample = plan_.baselines[cell.baseline].sample;
  const Sample& rows = plan_.samples[sample];
  ScoredCell scored{.examples = rows.pairs.size(), .dropped = rows.dropped, .incorrect = rows.incorrect};
  if (const std::string* reason = failure(cell)) {
    scored.status = std::string(kFailedStatus) + *reason;
  } else if (cell.raw == kNone) {
    scored.status = obstacle_text(cell.obstacle);
  } else {
    const Measured raw = results_.measured(cell.raw, cell.metric);
    scored.terms = terms(cell, cell.raw);
    scored.nodes = raw.nodes;
    scored.edges = raw.edges;
    scored.count = plan_.trials[cell.raw].count;
    if (traits(plan_.job().datasets[rows.dataset].metrics[cell.metric]).chance == Chance::ShareOfAnswers)
      scored.chance = chance_accuracy(rows);
  }
  if (cell.discovery != kNone) {
    const Sample& discovery = plan_.samples[cell.discovery];
    scored.found_model = plan_.job().models[discovery.model].name;
    scored.found_dataset = plan_.job().datasets[discovery.dataset].name;
    const auto [known, added] = shared_rows_.try_emplace({cell.discovery, sample});
    if (added) known->second = shared_rows(discovery, rows);
    scored.shared_rows = known->second;
  }
  return scored;
}

std::optional<Resampled> Scorer::score_of(const Cell& cell, int trial) {
  if (!is_measured(cell)) return std::nullopt;
  return resampled_score(terms(cell, trial));
}

BySeed Scorer::scores(const CellFamily& series, int size, int variant) {
  BySeed seeds;
  for (int seed = 0; seed < series.seeds; ++seed) {
    const Cell& cell = plan_.cells[series.cell(size, seed, variant)];
    std::optional<Resampled> score = score_of(cell, cell.raw);
    if (!score) return {};
    seeds.push_back(std::move(*score));
  }
  return seeds;
}

// The result is empty if any size has no score.
std::vector<ScoredSize> Scorer::curve(const CellFamily& series, int seed, int variant) {
  std::vector<ScoredSize> points;
  for (const auto& [size, fraction] : curve_points(plan_, series)) {
    const Cell& cell = plan_.cells[series.cell(size, seed, variant)];
    std::optional<Resampled> score = score_of(cell, cell.raw);
    if (!score) return {};
    points.push_back({fraction, std::move(*score)});
  }
  return points;
}

Areas Scorer::areas(const CellFamily& series, int variant) {
  const std::string key = std::to_string(series.cell(0, 0, variant));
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
