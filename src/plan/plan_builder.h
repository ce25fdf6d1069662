#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "plan/plan.h"

namespace circuitsweep {

// What has to be measured before part of a plan is certain, or why that part does not exist.
struct Doubts {
  Obstacle obstacle = Obstacle::None;
  std::vector<int> probes;  // trials, under Obstacle::Pending

  // The first obstacle stands once nothing is pending: even a cell with no circuit reports its rows.
  void add(const Doubts& other);
};

enum class Purpose { Discover, Evaluate };

struct DrawnRows {
  int sample = kNone;  // while in doubt, with the rows that the model may get wrong
  Doubts doubts;
};

struct ChosenSize {
  std::size_t count = 0;  // a guess while in doubt
  Doubts doubts;
};

// Adds the computations that cells rest on to a plan, each once. `seed` indexes the job's seeds.
class PlanBuilder {
 public:
  explicit PlanBuilder(Plan& plan) : plan_(plan), inputs_(*plan.inputs), job_(plan.job()) {}

  const DrawnRows& rows(Site site, Purpose purpose, int seed);
  int baseline(int sample, Intervention intervention);
  int trial(Trial trial);

  // The scores of a ranked circuit on `model`. `discovery` is the sample of one that is discovered.
  int scores(int circuit, int model, Level level, int seed, int discovery);

  // The smallest top of `ranked`'s ranking whose verdict is `met` on a baseline's rows.
  ChosenSize smallest_size(Trial ranked, int baseline, int metric);

 private:
  int sample(Site site, const RowIndices& rows);
  DrawnRows correct_rows(int drawn);
  int means(int over, Fill fill);
  int condition(int sample, Intervention intervention, const std::vector<Metric>& metrics);
  int discovered_scores(const CircuitEntry& circuit, Level level, int discovery);
  const std::vector<double>* finding(int trial, int metric) const;

  Plan& plan_;
  const Inputs& inputs_;
  const Job& job_;
  std::map<std::tuple<Site, Purpose, int>, DrawnRows> rows_;
  std::map<std::pair<Site, RowIndices>, int> samples_;
  std::map<std::tuple<int, Fill, bool>, int> baselines_;
  std::map<std::pair<int, Fill>, int> means_;
  std::map<const void*, std::string> file_keys_;  // of fixed circuits and imported scores
};

}  // namespace circuitsweep
