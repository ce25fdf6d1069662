#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "run/worker.h"
#include "schedule/work.h"
#include "store/lru.h"

namespace circuitsweep {

// A unit's share of its sum, as it is stored: some rows of the table, and then the index of each.
using Share = std::vector<std::int64_t>;

// A round's sums on one rank, and how each kind of unit is computed from them.
class Totals {
 public:
  Totals(const Plan& plan, const Work& work) : plan_(plan), work_(work) {}

  std::vector<std::int64_t>& values(Sum sum);  // zeros at first
  void add(const Unit& unit, const Share& share);

  // The sums that the unit needs must be complete. Throws NumericError, and what the worker throws.
  Share compute(const Unit& unit, Worker& worker);

  // Why the scores or the means of a trial are missing, or null. Such a trial's columns hold nothing of use.
  const std::string* failure_behind(const Trial& trial) const;

  std::map<Sum, std::string> failures;

 private:
  MeanShare attribute(const Unit& unit, Engine& engine, const Reference& reference);
  Share evaluate(const Unit& unit, Engine& engine, const Reference& reference);
  Circuit circuit(const Trial& trial, const Graph& graph);
  Circuit ranked_circuit(const Trial& trial);
  Means& means(int source);
  void make_own_means(int source, Worker& worker);
  const Means* means_for(Sum sum);  // of values

  const Plan& plan_;
  const Work& work_;
  std::map<Sum, std::vector<std::int64_t>> values_;
  std::map<int, Means> means_;
  int own_source_ = kNone;
  std::optional<Means> own_means_;
  Lru<Order> orders_{std::size_t{32} << 20};
};

}  // namespace circuitsweep
