#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/plan.h"
#include "store/lru.h"
#include "store/record.h"

namespace circuitsweep {

// Where an output folder keeps what a sweep resumes from (docs/results.md). Records are named by their keys.
struct StorePaths {
  explicit StorePaths(const std::filesystem::path& out) : root(out / "store") {}

  std::filesystem::path root;
  std::filesystem::path scores = root / "scores";  // [sources, destinations], in units of kScoreStep
  std::filesystem::path values = root / "values";  // a batch's table, with its trials' keys as words
  std::filesystem::path parts = root / "parts";    // units' shares, until their sum is stored
  std::filesystem::path progress = root / "progress";
  std::filesystem::path cells = root / "cells";
  std::filesystem::path lock = root / "lock";
};

// A batch's table has a column for each trial and metric. It has a row for each example, which holds the bits
// of doubles, and then two for the circuits' counts of nodes and edges.
inline constexpr std::size_t kCountRows = 2;

struct Measured {
  std::vector<double> values;  // one an example
  std::size_t nodes = 0;
  std::size_t edges = 0;
};

// `sums` is the attribution's total, for a source that is discovered.
Scores make_scores(const ScoreSource& source, const std::vector<std::int64_t>& sums);

// The sound results that an output folder held for a plan when this was made.
class Results {
 public:
  Results(const Plan& plan, const std::filesystem::path& out);

  bool has_trial(const std::string& key) const { return places_.contains(key); }
  bool has_trial(int trial) const { return has_trial(plan_.trials[trial].key); }
  bool has_scores(int source) const { return has_scores_[source]; }  // true where none are needed
  bool has_cell(const Cell& cell) const;

  // These throw std::runtime_error where the result is not there.
  Measured measured(int trial, int metric);
  Scores scores(int source) const;

 private:
  struct Place {
    std::size_t file = 0;
    std::size_t index = 0;  // among its trials
  };

  const Plan& plan_;
  StorePaths paths_;
  std::vector<std::filesystem::path> files_;
  std::unordered_map<std::string, Place> places_;
  std::vector<bool> has_scores_;
  Lru<StoredRecord> tables_;
};

// The trials whose values a cell needs next. A forecast adds those that a pending one may need afterwards.
enum class Horizon { Next, Forecast };
std::vector<int> trials_of(const Plan& plan, const Cell& cell, Horizon horizon = Horizon::Next);

}  // namespace circuitsweep
