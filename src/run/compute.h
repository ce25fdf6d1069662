#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "results/circuits.h"
#include "run/worker.h"
#include "schedule/work.h"

namespace circuitsweep {

// Calls the engine for the units of one round, and holds this rank's copy of that round's sums.
class RoundComputer {
 public:
  RoundComputer(const Plan& plan, const Work& work, Worker& worker);

  // The sums that the unit needs must be complete or failed. Throws NumericError, and what the worker throws.
  PartialSum compute(const Unit& unit);

  std::vector<std::int64_t>& table(Sum sum);  // zeros at first

  // Why a trial's scores or means are missing, or null. The columns of such a trial hold nothing of use.
  const std::string* failure_behind(const Trial& trial) const;

  std::map<Sum, std::string> failures;  // the reason why each failed sum failed

 private:
  PartialSum sum_of_pairs(const Unit& unit, Engine& engine, const Reference& reference);
  PartialSum attribute(const DiscoveredScores& source, const Unit& unit, Engine& engine,
                       const Reference& reference);
  PartialSum evaluate(const Batch& batch, const Unit& unit, Engine& engine, const Reference& reference);
  std::vector<Measured> measure(const Batch& batch, const Unit& unit, Engine& engine,
                                const Reference& reference);
  std::vector<Measured> measure_slices(const Batch& batch, Engine& engine, const Reference& reference) const;
  const std::string* failure_of(std::optional<Sum> sum) const;
  Means zero_means(Index<MeanSource> source) const;
  Means& means(Index<MeanSource> source);
  void compute_local_means(Index<MeanSource> source);

  const Plan& plan_;
  const Work& work_;
  Worker& worker_;
  TrialCircuits circuits_;
  std::map<Sum, std::vector<std::int64_t>> tables_;  // of scores and batches
  std::map<Index<MeanSource>, Means> means_;
  std::optional<std::pair<Index<MeanSource>, Means>> local_means_;  // the last that a unit needed
};

}  // namespace circuitsweep
