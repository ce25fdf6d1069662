#include "results/results.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "base/files.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kTableBytes = std::size_t{128} << 20;

StoredRecord require_record(const fs::path& path) {
  std::optional<StoredRecord> record = read_record(path);
  if (!record)
    throw std::runtime_error(path.string() + " is missing or damaged; run the job again to recompute it");
  return std::move(*record);
}

}  // namespace

Scores make_scores(const ScoreSource& source, const std::vector<std::int64_t>& sums) {
  if (source.imported) return *source.imported;
  if (source.magnitudes) return magnitude_scores(source.graph, *source.magnitudes);
  if (!source.discovered()) return random_scores(source.graph, source.seed);
  Scores scores{.graph = source.graph, .edges = std::vector<double>(sums.size())};
  std::ranges::transform(sums, scores.edges.begin(),
                         [](std::int64_t sum) { return static_cast<double>(sum) * kScoreStep; });
  if (!source.is_exact() || source.attribution.level == Level::Edge) return scores;
  // The engine returns a node's score in the place of its edge to logits.
  std::vector<double> nodes(source.graph.sources());
  for (int node = 0; node < source.graph.sources(); ++node)
    nodes[node] = scores.edges[source.graph.entry(node, source.graph.logits())];
  return {.graph = source.graph, .nodes = std::move(nodes)};
}

Results::Results(const Plan& plan, const fs::path& out) : plan_(plan), paths_(out), tables_(kTableBytes) {
  if (fs::exists(paths_.values)) {
    for (const fs::path& path : fs::directory_iterator(paths_.values)) {
      if (path.extension() == kTemporarySuffix) continue;
      const std::optional<StoredRecord> table = read_record(path);
      if (!table) continue;
      for (std::size_t i = 0; i < table->words.size(); ++i) places_[table->words[i]] = {files_.size(), i};
      files_.push_back(path);
    }
  }
  for (int source = 0; source < plan.scores.size(); ++source) {
    has_scores_.push_back(!plan.scores[source].discovered() ||
                          read_record(paths_.scores / plan.scores[source].key));
  }
}

bool Results::has_cell(const Cell& cell) const {
  const int source = plan_.scores_of(cell);
  return !cell.is_pending() && (source == kNone || has_scores(source)) &&
         std::ranges::all_of(trials_of(plan_, cell), [&](int trial) { return has_trial(trial); });
}

Measured Results::measured(int trial, int metric) {
  const Place place = places_.at(plan_.trials[trial].key);
  const fs::path& path = files_[place.file];
  const StoredRecord* table = tables_.find(path);
  if (table == nullptr) {
    StoredRecord read = require_record(path);
    const std::size_t bytes = read.values.size() * sizeof(std::int64_t);
    table = &tables_.insert(path, std::move(read), bytes);
  }
  const std::size_t metrics = plan_.conditions[plan_.trials[trial].condition].metrics.size();
  const std::size_t width = table->words.size() * metrics;
  const auto at = [&](std::size_t row) {
    return table->values[row * width + place.index * metrics + metric];
  };
  const std::size_t examples = table->values.size() / width - kCountRows;
  Measured result{std::vector<double>(examples), static_cast<std::size_t>(at(examples)),
                  static_cast<std::size_t>(at(examples + 1))};
  for (std::size_t row = 0; row < examples; ++row) result.values[row] = std::bit_cast<double>(at(row));
  return result;
}

Scores Results::scores(int source) const {
  const ScoreSource& entry = plan_.scores[source];
  return make_scores(
      entry, (entry.discovered() ? require_record(paths_.scores / entry.key) : StoredRecord()).values);
}

std::vector<int> trials_of(const Plan& plan, const Cell& cell, Horizon horizon) {
  if (cell.is_pending() && horizon == Horizon::Next) return plan.extras[cell.extras].probes;
  const Baseline& baseline = plan.baselines[cell.baseline];
  std::vector<int> trials{baseline.clean, baseline.corrupt, baseline.empty, baseline.full, cell.raw};
  if (cell.extras != kNone) {
    const Extras& extras = plan.extras[cell.extras];
    trials.push_back(extras.forecast);
    for (const std::vector<int>* more : {&extras.probes, &extras.random, &extras.without})
      trials.insert(trials.end(), more->begin(), more->end());
  }
  std::erase(trials, kNone);
  return trials;
}

}  // namespace circuitsweep
