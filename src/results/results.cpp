#include "results/results.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/files.h"
#include "results/circuits.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

StoredRecord require_record(const fs::path& path) {
  std::optional<StoredRecord> record = read_record(path);
  if (!record)
    throw std::runtime_error(path.string() + " is missing or damaged; run the job again to recompute it");
  return std::move(*record);
}

}  // namespace

Results::Results(const Plan& plan, const fs::path& out) : plan_(plan), paths_(out) {
  for (const fs::path& path :
       fs::exists(paths_.values) ? fs::directory_iterator(paths_.values) : fs::directory_iterator()) {
    if (path.extension() == kTemporarySuffix) continue;
    const std::optional<StoredRecord> table = read_record(path);
    if (!table) continue;
    for (std::size_t i = 0; i < table->words.size(); ++i) locations_[table->words[i]] = {files_.size(), i};
    files_.push_back(path);
  }
  for (const ScoreSource& source : plan.scores)
    has_scores_.push_back(!source.is_stored() || read_record(paths_.scores / source.key));
}

bool Results::has_cell(const Cell& cell) const {
  const std::optional<Index<ScoreSource>> source = plan_.scores_of(cell);
  return !cell.is_pending() && (!source || has_scores(*source)) &&
         std::ranges::all_of(trials_of(plan_, cell), [&](Index<Trial> trial) { return has_trial(trial); });
}

std::size_t Results::count_stored(const Indices<Cell>& cells) const {
  return std::ranges::count_if(cells, [&](Index<Cell> cell) { return has_cell(plan_.cells[cell]); });
}

Measured Results::measured(Index<Trial> trial, int metric) {
  const auto [file, position] = locations_.at(plan_.trials[trial].key);
  const StoredRecord* table = tables_.find(files_[file]);
  if (table == nullptr) {
    StoredRecord record = require_record(files_[file]);
    const std::size_t bytes = std::span(record.values).size_bytes();
    table = &tables_.insert(files_[file], std::move(record), bytes);
  }
  const std::size_t metrics = plan_.conditions[plan_.trials[trial].condition].metrics.size();
  return decode_column(table->values, table->words.size() * metrics, position * metrics + metric);
}

Scores Results::scores(Index<ScoreSource> source) const {
  if (!plan_.scores[source].is_stored()) return make_scores(plan_, source, {});
  return make_scores(plan_, source, require_record(paths_.scores / plan_.scores[source].key).values);
}

Circuit Results::circuit(const Trial& trial) const {
  return TrialCircuits(plan_, [this](Index<ScoreSource> source) { return scores(source); }).of(trial);
}

}  // namespace circuitsweep
