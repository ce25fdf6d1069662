#include "tables/scorer.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <set>
#include <utility>

#include "base/hash.h"
#include "plan/keys.h"

namespace circuitsweep {
namespace {

// `verify` compares these texts with those of earlier releases, so they must not change.
std::string no_circuit_text(const Plan& plan, const Cell& cell) {
  switch (cell.state) {
    case CellState::NoSignal:
      return std::format("no circuit: {} has no signal under kl (use eap-ig)",
                         traits(plan.entry_of(plan.series[cell.series]).method).name);
    case CellState::NoSize:
      return "no circuit: no size meets the threshold on the discovery rows";
    case CellState::NoCorrectRows:
      return "no score: the model gets none of the drawn rows right";
    case CellState::Ready:  // a settled cell without a circuit has neither of these two
    case CellState::Pending:
    case CellState::NotFinite:
      break;
  }
  return std::string(status_text(ScoreStatus::NotFinite));
}

// The place of a sample's example in its file. The tables are shared, so it names no folder.
std::string example_origin(const Plan& plan, const Sample& sample, std::size_t example) {
  const Dataset& dataset = plan.inputs->datasets[sample.site.dataset];
  const std::string folder = (dataset.spec.path.parent_path() / "").string();
  const std::string origin = row_origin(dataset, sample.rows[example]);
  return origin.starts_with(folder) ? origin.substr(folder.size()) : origin;
}

std::size_t count_distinct(const Sample& sample) {
  const auto id_of = [](const Pair* pair) { return pair_id(*pair); };
  return std::set(std::from_range, sample.pairs | std::views::transform(id_of)).size();
}

// The sample from which `keep` took this one.
const Sample& drawn_sample(const Plan& plan, const Sample& kept) {
  return *std::ranges::find_if(plan.samples, [&](const Sample& sample) {
    return sample.site == kept.site && sample.key == kept.drawn_key;
  });
}

}  // namespace

std::vector<CurvePoint> curve_points(const Plan& plan, const Series& series) {
  std::vector<CurvePoint> points;
  const std::size_t members = plan.members_of(series);
  for (const auto& [index, size] : std::views::enumerate(plan.entry_of(series).sizes)) {
    if (size.is_listed()) points.push_back({static_cast<int>(index), size.fraction(members)});
  }
  return points;
}

bool are_mib_sizes(std::span<const Size> sizes) {
  std::set listed(std::from_range, sizes);
  std::erase_if(listed, [](const Size& size) { return size.is_smallest(); });
  return std::ranges::equal(listed, Size::mib());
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
  const std::vector<const Pair*>& pairs = plan_.samples[sample].pairs;
  return bootstraps_.insert(sample, Bootstrap::of(pairs), pairs.size() * kResamples);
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

// The model's accuracy on all the rows that were drawn, which is 1 on those that `keep` kept.
const Witness& Scorer::drawn_accuracy(Index<Sample> kept, Metric keep) {
  if (const Witness* held = accuracies_.find(kept)) return *held;
  const auto question = [&](const Pair* pair) {
    const std::string answers = traits(keep).reads_whole_answers ? answers_key({&pair, 1}) : "";
    return Hasher().add(pair->clean).add(pair->correct).add(pair->incorrect).add(answers).seed();
  };
  const std::set answered(std::from_range, plan_.samples[kept].pairs | std::views::transform(question));
  const std::vector<const Pair*>& drawn = drawn_sample(plan_, plan_.samples[kept]).pairs;
  const auto accuracy = [&](const Pair* pair) { return answered.contains(question(pair)) ? 1.0 : 0.0; };
  const std::vector values(std::from_range, drawn | std::views::transform(accuracy));
  return accuracies_.insert(kept, Witness{keep, chance_of(keep, drawn), Bootstrap::of(drawn).mean(values)},
                            kResamples * sizeof(double));
}

Resampled Scorer::clean_against_chance(const Cell& cell) {
  const Anchors& anchors = plan_.anchors[cell.anchors];
  const Resampled clean = held_mean(cell, anchors.clean);  // a copy, since the next call may drop it
  return against_chance(clean, held_mean(cell, anchors.corrupt), plan_.metric_of(cell));
}

Witnesses Scorer::witnesses_of(const Cell& cell) {
  const DatasetEntry& dataset = plan_.dataset_of(plan_.series[cell.series]);
  if (dataset.keep) return {drawn_accuracy(plan_.sample_of(cell), *dataset.keep)};
  if (traits(plan_.metric_of(cell)).chance != Chance::None) return {};
  Witnesses witnesses;
  for (Cell other = cell; const auto& [index, metric] : std::views::enumerate(dataset.metrics)) {
    if (traits(metric).chance == Chance::None) continue;
    other.metric = static_cast<int>(index);
    witnesses.push_back(
        {metric, chance_of(metric, plan_.evaluated_rows(cell).pairs), clean_against_chance(other)});
  }
  return witnesses;
}

// `scored` is the measured cell, with its counts set.
Qualifiers Scorer::qualifiers_of(const Cell& cell, const ScoredCell& scored) const {
  const Series& series = plan_.series[cell.series];
  const CircuitFile* file = plan_.trials[*cell.raw].file();
  const Level counted = series.level == Level::Neuron ? Level::Neuron : Level::Edge;
  Qualifiers qualifiers{
      .shares_rows = scored.shared_rows > 0,
      .has_random_circuits = plan_.entry_of(series).random_circuits > 0,
      .whole_graph = scored.edges == member_count(plan_.graph(series.site.model), counted) &&
                     (file == nullptr || file->circuit.positions().empty())};
  if (plan_.is_smallest(cell)) qualifiers.search_pairs = count_distinct(plan_.samples[*cell.discovery]);
  if (const auto means = plan_.conditions[plan_.anchors[cell.anchors].condition].means)
    qualifiers.small_own_group = plan_.means[*means].small_own_group;
  return qualifiers;
}

// The status of a measured cell in which some example's metric is not finite. It names the first of them.
std::string Scorer::not_finite_status(const Cell& cell) {
  const Anchors& anchors = plan_.anchors[cell.anchors];
  const Sample& rows = plan_.evaluated_rows(cell);
  std::size_t first = rows.pairs.size();
  for (const Index<Trial> trial : {anchors.clean, anchors.corrupt, anchors.empty, anchors.full, *cell.raw}) {
    const std::vector<double> values = results_.measured(trial, cell.metric).values;
    const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
    first = std::min<std::size_t>(first, bad - values.begin());
  }
  const std::string status(status_text(ScoreStatus::NotFinite));
  return first == rows.pairs.size() ? status : status + " at " + example_origin(plan_, rows, first);
}

ScoredCell Scorer::score(const Cell& cell) {
  const Index<Sample> sample = plan_.sample_of(cell);
  const Sample& rows = plan_.samples[sample];
  const Method method = plan_.entry_of(plan_.series[cell.series]).method;
  ScoredCell scored{.examples = rows.pairs.size(),
                    .dropped = rows.dropped,
                    .incorrect = rows.incorrect,
                    .dtype = name_in(kPrecisions, plan_.job().models[rows.site.model].dtype)};
  if (const std::string* reason = failure(cell)) {
    scored.status = std::string(kFailedStatus) + *reason;
  } else if (!cell.raw) {
    scored.status = no_circuit_text(plan_, cell);
  } else {
    const Measured raw = results_.measured(*cell.raw, cell.metric);
    scored.terms = terms(cell, *cell.raw);
    if (!is_finite(*scored.terms)) scored.status = not_finite_status(cell);
    scored.nodes = raw.nodes;
    scored.edges = raw.edges;
    scored.count = method == Method::Acdc ? raw.edges : plan_.trials[*cell.raw].count();
    scored.chance = chance_of(plan_.metric_of(cell), rows.pairs);
    scored.witnesses = witnesses_of(cell);
    const Anchors& anchors = plan_.anchors[cell.anchors];
    scored.row_error = row_error(raw.values, results_.measured(anchors.empty, cell.metric).values,
                                 results_.measured(anchors.full, cell.metric).values);
  }
  if (cell.discovery) {
    const Sample& discovery = plan_.samples[*cell.discovery];
    scored.found_model = plan_.job().models[discovery.site.model].name;
    scored.found_dataset = plan_.job().datasets[discovery.site.dataset].name;
    const auto [known, added] = shared_rows_.try_emplace({*cell.discovery, sample});
    if (added) known->second = shared_rows(discovery, rows);
    scored.shared_rows = known->second;
  }
  if (scored.terms) scored.qualifiers = qualifiers_of(cell, scored);
  return scored;
}

MapRow Scorer::score_slice(const Cell& cell) {
  MapRow row{map_labels_of(plan_, cell)};
  row.examples = plan_.evaluated_rows(cell).pairs.size();
  if (!is_measured(cell)) {
    const std::string* reason = failure(cell);
    row.status = reason ? std::string(kFailedStatus) + *reason : no_circuit_text(plan_, cell);
    return row;
  }
  // A map's score is a circuit's, with the two unpatched runs in place of the empty and the full circuit.
  const Anchors& anchors = plan_.anchors[cell.anchors];
  Terms runs{.clean = held_mean(cell, anchors.clean),
             .corrupt = held_mean(cell, anchors.corrupt),
             .raw = resample(cell, *cell.raw)};
  runs.empty = runs.corrupt;
  runs.full = runs.clean;
  row.clean = runs.clean.value;
  row.corrupt = runs.corrupt.value;
  row.raw = runs.raw.value;
  if (const std::optional<Resampled> score = resampled_score(runs)) {
    row.score = estimate(*score);
    row.status = kOkStatus;
    if (const Estimate gap = estimate(combine(runs.clean, runs.corrupt, std::minus<>()));
        gap.low <= 0 && gap.high >= 0)
      row.note =
          "these rows do not show that the clean and the corrupted prompts differ, so the scores may be "
          "noise";
  } else {
    row.status = is_finite(runs) ? "no score: the clean and the corrupted prompts give the same metric"
                                 : not_finite_status(cell);
  }
  return row;
}

std::optional<Ruling> Scorer::obstacle(std::span<const Cell* const> seeds) {
  const Metric metric = plan_.metric_of(*seeds.front());
  BySeed clean;
  std::vector<Witnesses> witnesses;
  for (const Cell* cell : seeds) {
    clean.push_back(clean_against_chance(*cell));
    witnesses.push_back(witnesses_of(*cell));
  }
  const auto chance = [&](const Cell* cell) { return chance_of(metric, plan_.evaluated_rows(*cell).pairs); };
  return obstacle_of(task_findings(clean, metric, mean_of(seeds, chance), capable_by(witnesses)));
}

bool Scorer::is_empty(std::span<const Cell* const> seeds) {
  std::vector<Measured> circuits;
  for (const Cell* cell : seeds) circuits.push_back(results_.measured(*cell->raw, cell->metric));
  return is_empty_circuit(plan_.series[seeds.front()->series].level, mean_of(circuits, &Measured::nodes),
                          mean_of(circuits, &Measured::edges));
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
    all.area.push_back(area_under(points, Area::Score));
    all.distance.push_back(area_under(points, Area::Distance));
  }
  return areas_.insert(key, std::move(all), 2 * kResamples * sizeof(double) * series.seeds);
}

}  // namespace circuitsweep
