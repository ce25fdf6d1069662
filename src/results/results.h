#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/plan.h"
#include "results/encoding.h"
#include "results/folder.h"
#include "store/lru.h"
#include "store/record.h"

namespace circuitsweep {

// The undamaged results that an output folder held for a plan when this object was made.
class Results {
 public:
  Results(const Plan& plan, const std::filesystem::path& out);

  bool has_trial(const std::string& key) const { return locations_.contains(key); }
  bool has_trial(Index<Trial> trial) const { return has_trial(plan_.trials[trial].key); }
  // Scores of a kind that is never stored count as present, since they can be made at any time.
  bool has_scores(Index<ScoreSource> source) const { return has_scores_[source.value]; }
  bool has_cell(const Cell& cell) const;
  std::size_t count_stored(const Indices<Cell>& cells) const;

  // These throw if the result is not there. `metric` is an index into the metrics of the trial's condition.
  Measured measured(Index<Trial> trial, int metric);
  Scores scores(Index<ScoreSource> source) const;
  Circuit circuit(const Trial& trial) const;

 private:
  static constexpr std::size_t kHeldTableBytes = std::size_t{128} << 20;
  struct Location {
    std::size_t file = 0;
    std::size_t position = 0;  // among the file's trials
  };

  const Plan& plan_;
  StorePaths paths_;
  std::vector<std::filesystem::path> files_;
  std::unordered_map<std::string, Location> locations_;  // by the key of the trial
  std::vector<bool> has_scores_;
  Lru<StoredRecord> tables_{kHeldTableBytes};
};

}  // namespace circuitsweep
