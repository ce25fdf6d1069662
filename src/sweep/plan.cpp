#include "sweep/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "base/hash.h"
#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

using Method = CircuitEntry::Method;

// `eap` takes the gradient at the clean run, where that of `kl` is zero.
bool has_signal(const CircuitEntry& circuit, const DatasetEntry& dataset) {
  return circuit.method != Method::Eap || dataset.metric != Metric::Kl;
}

// Adds the cells of one model on one dataset.
class Planner {
 public:
  Planner(Plan& plan, int model, int dataset)
      : plan_(plan),
        inputs_(*plan.inputs),
        job_(plan.job()),
        model_(model),
        dataset_(dataset),
        entry_(job_.datasets[dataset]),
        graph_(Graph::of(plan.architecture(model))) {}

  void add_cells(std::span<const std::uint64_t> seeds) {
    std::vector<int> circuits;
    bool discovers = false;
    for (int index = 0; index < std::ssize(job_.circuits); ++index) {
      const CircuitEntry& circuit = job_.circuits[index];
      if (!circuit.applies_to(job_.models[model_], entry_)) continue;
      circuits.push_back(index);
      discovers = discovers || circuit.method == Method::Eap || circuit.method == Method::EapIg;
    }
    if (circuits.empty()) return;
    for (const std::uint64_t seed : seeds) add_seed(seed, discovers);
    for (const int index : circuits) {
      if (job_.circuits[index].method == Method::File) {
        add_fixed(index);
      } else {
        for (const Level level : job_.circuits[index].levels) add_ranked(index, level);
      }
    }
  }

 private:
  struct Seed {
    int discover = kNone;        // a sample
    std::vector<int> baselines;  // by intervention
  };

  void add_seed(std::uint64_t number, bool discovers) {
    Examples examples = job_.examples;
    if (!discovers) examples.discover = 0;
    const Draw draw = draw_rows(inputs_.datasets[dataset_], examples, number);
    Seed& seed = seeds_.emplace_back();
    if (discovers) seed.discover = sample(draw.discover);
    const int evaluated = sample(draw.evaluate);
    for (int intervention = 0; intervention < std::ssize(job_.interventions); ++intervention) {
      const auto [known, added] = baselines_.try_emplace({evaluated, intervention}, plan_.baselines.size());
      if (added) add_baseline(evaluated, job_.interventions[intervention]);
      seed.baselines.push_back(known->second);
    }
  }

  int sample(const RowIndices& rows) {
    const auto [known, added] = samples_.try_emplace(rows, plan_.samples.size());
    if (added) plan_.samples.push_back(make_sample(inputs_, model_, dataset_, rows, plan_.blocks));
    return known->second;
  }

  int means(int evaluated, Fill fill) {
    if (fill != Fill::Mean && fill != Fill::MeanPositional) return kNone;
    const bool positional = fill == Fill::MeanPositional;
    const MeanOptions options{positional, entry_.mean_over_corrupted, positional && entry_.align_end};
    std::vector<int> samples{evaluated};
    const RowIndices more = top_up_rows(inputs_.encoded.at({model_, dataset_}), plan_.samples[evaluated]);
    if (!more.empty()) samples.push_back(sample(more));
    Hasher hasher;
    hasher.add("means").add(options.positional).add(options.over_corrupted).add(options.align_end);
    std::vector<const Pair*> population;
    for (const int index : samples) {
      const Sample& part = plan_.samples[index];
      hasher.add(part.key);
      population.insert(population.end(), part.pairs.begin(), part.pairs.end());
    }
    return plan_.means.add({hasher.hex(), samples, MeanSlots(copy_pairs(population), options)});
  }

  void add_baseline(int evaluated, Intervention intervention) {
    const int source = means(evaluated, intervention.fill);
    const std::string& rows = plan_.samples[evaluated].key;
    Hasher hasher;
    hasher.add(rows).add(intervention.fill).add(intervention.fixes_circuit);
    if (source != kNone) hasher.add(plan_.means[source].key);
    const int condition = static_cast<int>(plan_.conditions.size());
    plan_.conditions.push_back({hasher.hex(), evaluated, intervention, source, entry_.metrics});
    const auto add = [&](Trial::Kind kind) { return trial({.kind = kind, .condition = condition}, ""); };
    plan_.baselines.push_back({evaluated, condition, add(Trial::Kind::Clean), add(Trial::Kind::Corrupted),
                               add(Trial::Kind::Empty), add(Trial::Kind::Full)});
  }

  // `circuit` is the key of a fixed circuit, or of a ranked one's scores.
  int trial(Trial trial, std::string_view circuit) {
    const Condition& condition = plan_.conditions[trial.condition];
    const bool plain_run = trial.kind == Trial::Kind::Clean || trial.kind == Trial::Kind::Corrupted;
    Hasher hasher;
    hasher.add(plain_run ? plan_.samples[condition.sample].key : condition.key).add(trial.kind);
    trial.inputs = hasher.add(circuit).add(trial.level).add(trial.ranking).add(trial.count).hex();
    for (const Metric metric : condition.metrics) hasher.add(metric);
    trial.key = hasher.add("metrics").hex();
    return plan_.trials.add(std::move(trial));
  }

  int scores(int index, Level level, int seed) {
    const CircuitEntry& circuit = job_.circuits[index];
    if (!has_signal(circuit, entry_)) return kNone;
    ScoreSource source{.graph = graph_};
    Hasher hasher;
    hasher.add(circuit.method);
    if (circuit.method == Method::Scores) {
      source.imported = &inputs_.imported.at({model_, index, level});
      hasher.add(key_of(*source.imported));
    } else if (circuit.method == Method::Random) {
      source.seed = job_.seeds[seed];
      hasher.add(source.seed).add(graph_.layers).add(graph_.heads).add(graph_.parallel_block);
    } else {
      const bool integrated = circuit.method == Method::EapIg;
      source.sample = seeds_[seed].discover;
      source.attribution = {integrated ? Attribution::Method::EapIg : Attribution::Method::Eap,
                            integrated ? circuit.steps : 1, entry_.metric};
      hasher.add(plan_.samples[source.sample].key).add(source.attribution.steps).add(entry_.metric);
    }
    source.key = hasher.hex();
    return plan_.scores.add(std::move(source));
  }

  void add_ranked(int index, Level level) {
    const CircuitEntry& circuit = job_.circuits[index];
    std::vector<int> sources;  // by seed
    for (int seed = 0; seed < std::ssize(seeds_); ++seed) {
      const bool as_before = seed > 0 && circuit.method == Method::Scores;
      sources.push_back(as_before ? sources.back() : scores(index, level, seed));
    }
    const std::size_t members = member_count(graph_, level);
    std::vector<std::size_t> counts(circuit.sizes.size());
    std::ranges::transform(circuit.sizes, counts.begin(),
                           [&](const Size& size) { return size.count(members, circuit.sizes_origin); });
    for (const Ranking ranking : job_.rankings) {
      const CellFamily family{
          .circuit = index, .level = level, .ranking = ranking, .sizes = static_cast<int>(counts.size())};
      add_family(family, [&](int size, int seed, int condition) {
        if (sources[seed] == kNone) return kNone;
        return trial({.kind = Trial::Kind::Ranked,
                      .condition = condition,
                      .scores = sources[seed],
                      .level = level,
                      .ranking = ranking,
                      .count = counts[size],
                      .share = static_cast<double>(counts[size]) / static_cast<double>(members)},
                     plan_.scores[sources[seed]].key);
      });
    }
  }

  void add_fixed(int index) {
    const Circuit& circuit = inputs_.fixed.at({model_, index});
    check_positions(job_.circuits[index], circuit);
    const std::string key = key_of(circuit);
    add_family({.circuit = index, .level = circuit.level}, [&](int, int, int condition) {
      return trial({.kind = Trial::Kind::Fixed, .condition = condition, .fixed = &circuit}, key);
    });
  }

  void check_positions(const CircuitEntry& entry, const Circuit& circuit) const {
    const auto& pairs = inputs_.encoded.at({model_, dataset_}).pairs;
    for (const auto& [node, names] : circuit.positions) {
      for (const std::string& name : names) {
        const auto lacking = std::ranges::find_if(
            pairs.begin(), pairs.begin() + inputs_.datasets[dataset_].main_rows,
            [&](const std::optional<Pair>& pair) { return pair && !pair->positions.contains(name); });
        const std::size_t row = lacking - pairs.begin();
        if (row == inputs_.datasets[dataset_].main_rows) continue;
        throw InputError(fmt::format("{}: has no position {}, to which {} limits {}",
                                     row_origin(inputs_.datasets[dataset_], row), quote(name),
                                     entry.path.string(), node_name(graph_, node)));
      }
    }
  }

  // raw_trial(size, seed, condition) gives a cell's own trial.
  template <class RawTrial>
  void add_family(CellFamily family, RawTrial raw_trial) {
    family.model = model_;
    family.dataset = dataset_;
    family.first_cell = plan_.cells.size();
    family.seeds = static_cast<int>(seeds_.size());
    family.variants = static_cast<int>(job_.interventions.size() * entry_.metrics.size());
    Cell cell{.family = static_cast<int>(plan_.families.size())};
    plan_.families.push_back(family);
    for (cell.size = 0; cell.size < family.sizes; ++cell.size) {
      for (cell.seed = 0; cell.seed < family.seeds; ++cell.seed) {
        for (cell.intervention = 0; cell.intervention < std::ssize(job_.interventions); ++cell.intervention) {
          cell.baseline = seeds_[cell.seed].baselines[cell.intervention];
          cell.raw = raw_trial(cell.size, cell.seed, plan_.baselines[cell.baseline].condition);
          for (cell.metric = 0; cell.metric < std::ssize(entry_.metrics); ++cell.metric)
            plan_.cells.push_back(cell);
        }
      }
    }
  }

  Plan& plan_;
  const Inputs& inputs_;
  const Job& job_;
  int model_;
  int dataset_;
  const DatasetEntry& entry_;
  Graph graph_;
  std::vector<Seed> seeds_;
  std::map<RowIndices, int> samples_;
  std::map<std::pair<int, int>, int> baselines_;  // by sample and intervention
};

Plan plan_seeds(std::shared_ptr<const Inputs> inputs, std::size_t seeds) {
  Plan plan{.inputs = std::move(inputs)};
  for (const auto& [indices, encoded] : plan.inputs->encoded) {
    Planner(plan, indices.first, indices.second).add_cells(std::span(plan.job().seeds).first(seeds));
  }
  return plan;
}

}  // namespace

Plan make_plan(std::shared_ptr<const Inputs> inputs) {
  const std::size_t seeds = inputs->job.seeds.size();
  return plan_seeds(std::move(inputs), seeds);
}

void check_plan(std::shared_ptr<const Inputs> inputs) { plan_seeds(std::move(inputs), 1); }

std::string Plan::fingerprint() const {
  Hasher hasher;
  for (const Cell& cell : cells) {
    hasher.add(trials[cell.raw == kNone ? baselines[cell.baseline].full : cell.raw].key).add(cell.metric);
  }
  return hasher.hex();
}

Labels cell_labels(const Plan& plan, const Cell& cell) {
  const Job& job = plan.job();
  const CellFamily& family = plan.families[cell.family];
  const CircuitEntry& circuit = job.circuits[family.circuit];
  return {job.models[family.model].name,
          job.datasets[family.dataset].name,
          circuit.name,
          std::string(name_in(kLevels, family.level)),
          std::string(family.ranking ? name_in(kRankings, *family.ranking) : ""),
          family.ranking ? circuit.sizes[cell.size].text() : "",
          std::to_string(job.seeds[cell.seed]),
          std::string(name_in(kInterventions, job.interventions[cell.intervention])),
          std::string(name_in(kMetrics, job.datasets[family.dataset].metrics[cell.metric]))};
}

std::string describe(const Labels& labels) {
  std::string text;
  for (std::size_t column = 0; column < labels.size(); ++column) {
    if (labels[column].empty()) continue;
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", kLabelColumns[column], labels[column]);
  }
  return text;
}

}  // namespace circuitsweep
