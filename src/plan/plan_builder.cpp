#include "plan/plan_builder.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "base/hash.h"
#include "circuitsweep/error.h"
#include "plan/search.h"

namespace circuitsweep {
namespace {

using Method = CircuitEntry::Method;

constexpr std::size_t kGuessedSize = 100;

Attribution attribution_of(const CircuitEntry& circuit, Metric metric, Level level) {
  Attribution attribution{
      .steps = circuit.has_steps() ? circuit.steps : 1, .metric = metric, .against = circuit.against};
  if (circuit.method == Method::Eap) attribution.method = Attribution::Method::Eap;
  if (circuit.method == Method::EapIgActivations) attribution.method = Attribution::Method::EapIgActivations;
  if (circuit.method == Method::Exact) {
    attribution.method = Attribution::Method::Exact;
    attribution.level = level;
  }
  return attribution;
}

template <class File>
const std::string& cached_key(std::map<const void*, std::string>& keys, const File& file) {
  std::string& key = keys[&file];
  if (key.empty()) key = key_of(file);
  return key;
}

}  // namespace

void Doubts::add(const Doubts& other) {
  if (obstacle == Obstacle::None || other.obstacle == Obstacle::Pending) obstacle = other.obstacle;
  probes.insert(probes.end(), other.probes.begin(), other.probes.end());
}

const DrawnRows& PlanBuilder::rows(Site site, Purpose purpose, int seed) {
  const auto [known, added] = rows_.try_emplace({site, purpose, seed});
  if (!added) return known->second;
  Examples examples = job_.examples;
  if (purpose == Purpose::Evaluate) examples.discover = 0;
  const Draw draw = draw_rows(inputs_.datasets[site.dataset], examples, job_.seeds[seed]);
  const int drawn = sample(site, purpose == Purpose::Evaluate ? draw.evaluate : draw.discover);
  return known->second = job_.datasets[site.dataset].keep_correct ? correct_rows(drawn) : DrawnRows{drawn};
}

int PlanBuilder::sample(Site site, const RowIndices& rows) {
  const auto [known, added] = samples_.try_emplace({site, rows}, plan_.samples.size());
  if (added) plan_.samples.push_back(make_sample(inputs_, site.model, site.dataset, rows, plan_.blocks));
  return known->second;
}

DrawnRows PlanBuilder::correct_rows(int drawn) {
  const int probe =
      trial({.kind = Trial::Kind::Clean, .condition = condition(drawn, {}, {Metric::Accuracy})});
  const std::vector<double>* accuracy = finding(probe, 0);
  if (accuracy == nullptr) return {drawn, Doubts{Obstacle::Pending, {probe}}};
  if (std::ranges::any_of(*accuracy, [](double value) { return std::isnan(value); }))
    return {drawn, Doubts{Obstacle::NotFinite}};

  const Sample& all = plan_.samples[drawn];
  RowIndices right;
  for (std::size_t i = 0; i < all.rows.size(); ++i) {
    if ((*accuracy)[i] > 0) right.push_back(all.rows[i]);
  }
  if (right.empty()) return {drawn, Doubts{Obstacle::NoCorrectRows}};
  Sample kept = make_sample(inputs_, all.model, all.dataset, right, plan_.blocks);
  kept.drawn_key = all.key;
  kept.dropped = all.dropped;
  kept.incorrect = all.rows.size() - right.size();
  plan_.samples.push_back(std::move(kept));
  return {static_cast<int>(plan_.samples.size()) - 1};
}

int PlanBuilder::means(int over, Fill fill) {
  if (fill != Fill::Mean && fill != Fill::MeanPositional) return kNone;
  const auto [known, added] = means_.try_emplace({over, fill});
  if (!added) return known->second;
  const Site site{plan_.samples[over].model, plan_.samples[over].dataset};
  const DatasetEntry& entry = job_.datasets[site.dataset];
  const bool positional = fill == Fill::MeanPositional;
  const MeanOptions options{positional, entry.mean_over_corrupted, positional && entry.align_end};
  std::vector<int> samples{over};
  const RowIndices more = top_up_rows(inputs_.encoded.at({site.model, site.dataset}), plan_.samples[over]);
  if (!more.empty()) samples.push_back(sample(site, more));
  Hasher hasher;
  hasher.add("means").add(options.positional).add(options.over_corrupted).add(options.align_end);
  std::vector<const Pair*> population;
  for (const int index : samples) {
    const Sample& part = plan_.samples[index];
    hasher.add(part.key);
    population.insert(population.end(), part.pairs.begin(), part.pairs.end());
  }
  return known->second = plan_.means.add({hasher.hex(), samples, MeanSlots(copy_pairs(population), options)});
}

int PlanBuilder::condition(int sample, Intervention intervention, const std::vector<Metric>& metrics) {
  const int source = means(sample, intervention.fill);
  Hasher hasher;
  hasher.add(plan_.samples[sample].key).add(intervention.fill).add(intervention.fixes_circuit);
  if (source != kNone) hasher.add(plan_.means[source].key);
  plan_.conditions.push_back({hasher.hex(), sample, intervention, source, metrics});
  return static_cast<int>(plan_.conditions.size()) - 1;
}

int PlanBuilder::baseline(int sample, Intervention intervention) {
  const auto [known, added] =
      baselines_.try_emplace({sample, intervention.fill, intervention.fixes_circuit}, plan_.baselines.size());
  if (!added) return known->second;
  const int under = condition(sample, intervention, job_.datasets[plan_.samples[sample].dataset].metrics);
  const auto add = [&](Trial::Kind kind) { return trial({.kind = kind, .condition = under}); };
  plan_.baselines.push_back({sample, under, add(Trial::Kind::Clean), add(Trial::Kind::Corrupted),
                             add(Trial::Kind::Empty), add(Trial::Kind::Full)});
  return known->second;
}

int PlanBuilder::trial(Trial trial) {
  if (std::cmp_greater(plan_.trials.size(), kMaxTrials)) {
    throw InputError(std::format("the job evaluates more than the limit of {} circuits", kMaxTrials));
  }
  const Condition& condition = plan_.conditions[trial.condition];
  const bool plain_run = trial.kind == Trial::Kind::Clean || trial.kind == Trial::Kind::Corrupted;
  std::string_view circuit;
  if (trial.fixed) circuit = cached_key(file_keys_, *trial.fixed);
  if (trial.scores != kNone) {
    const ScoreSource& source = plan_.scores[trial.scores];
    circuit = source.key;
    trial.share =
        static_cast<double>(trial.count) / static_cast<double>(member_count(source.graph, trial.level));
  }
  Hasher hasher;
  hasher.add(plain_run ? plan_.samples[condition.sample].key : condition.key).add(trial.kind);
  hasher.add(circuit).add(trial.level).add(trial.ranking).add(trial.count);
  if (trial.random) hasher.add("random").add(*trial.random);
  if (trial.without) hasher.add("without").add(*trial.without);
  trial.inputs = hasher.hex();
  for (const Metric metric : condition.metrics) hasher.add(metric);
  trial.key = hasher.add("metrics").hex();
  return plan_.trials.add(std::move(trial));
}

int PlanBuilder::scores(int circuit, int model, Level level, int seed, int discovery) {
  const CircuitEntry& entry = job_.circuits[circuit];
  if (entry.is_discovered()) return discovered_scores(entry, level, discovery);
  ScoreSource source{.graph = Graph::of(plan_.architecture(model))};
  Hasher hasher;
  hasher.add(entry.method);
  if (entry.method == Method::Scores) {
    source.imported = &inputs_.imported.at({model, circuit, level});
    hasher.add(cached_key(file_keys_, *source.imported));
  } else if (entry.method == Method::Magnitude) {
    source.magnitudes = &inputs_.models[model].magnitudes;
    hasher.add(model_key(inputs_, model));
  } else {
    source.seed = job_.seeds[seed];
    hasher.add(source.seed).add(source.graph.layers).add(source.graph.heads).add(source.graph.parallel_block);
  }
  source.key = hasher.hex();
  return plan_.scores.add(std::move(source));
}

int PlanBuilder::discovered_scores(const CircuitEntry& circuit, Level level, int discovery) {
  const int against = means(discovery, circuit.against);
  const Sample& rows = plan_.samples[discovery];
  const Attribution attribution = attribution_of(circuit, job_.datasets[rows.dataset].metric, level);
  Hasher hasher;
  hasher.add(circuit.method).add(rows.key).add(attribution.steps).add(attribution.metric);
  if (circuit.method == Method::Exact) hasher.add(level);
  if (circuit.against != Fill::Corrupted) hasher.add(circuit.against);
  if (against != kNone) hasher.add(plan_.means[against].key);
  return plan_.scores.add({.key = hasher.hex(),
                           .graph = Graph::of(plan_.architecture(rows.model)),
                           .sample = discovery,
                           .attribution = attribution,
                           .means = against});
}

const std::vector<double>* PlanBuilder::finding(int trial, int metric) const {
  const auto found = plan_.findings.find(plan_.trials[trial].key);
  return found == plan_.findings.end() ? nullptr : &found->second[metric];
}

ChosenSize PlanBuilder::smallest_size(Trial ranked, int baseline, int metric) {
  const Baseline& runs = plan_.baselines[baseline];
  const std::size_t members = member_count(plan_.scores[ranked.scores].graph, ranked.level);
  ranked.condition = runs.condition;
  const auto probe = [&](std::size_t count) {
    ranked.count = count;
    return trial(ranked);
  };
  std::vector<int> probes{runs.clean, runs.corrupt, runs.empty, runs.full};
  const auto known = [&](int index) { return finding(index, metric) != nullptr; };
  const Bootstrap bootstrap(source_rows(plan_.samples[runs.sample]));
  const auto mean = [&](int index) { return bootstrap.mean(*finding(index, metric)); };
  std::optional<Terms> terms;
  if (std::ranges::all_of(probes, known))
    terms = Terms{mean(runs.clean), mean(runs.corrupt), mean(runs.empty), mean(runs.full)};

  const Criterion criterion = criterion_under(job_, plan_.conditions[runs.condition].intervention);
  bool finite = true;
  const SizeSearch search = search_size(members, [&](std::size_t count) -> std::optional<bool> {
    const int raw = probe(count);
    if (!terms || !known(raw)) return std::nullopt;
    terms->raw = mean(raw);
    const Faithfulness result = faithfulness(*terms, criterion, job_.threshold);
    finite = finite && result.status != ScoreStatus::NotFinite;
    return result.verdict == "met";
  });
  if (!finite) return {0, Doubts{Obstacle::NotFinite}};
  if (search.untried.empty())
    return {search.found.value_or(0), Doubts{search.found ? Obstacle::None : Obstacle::NoSize}};
  for (const std::size_t count : search.untried) probes.push_back(probe(count));
  return {std::min(members, kGuessedSize), Doubts{Obstacle::Pending, std::move(probes)}};
}

}  // namespace circuitsweep
