#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "plan/mean_rows.h"
#include "plan/plan.h"

namespace circuitsweep {

// A choice that depends on results: the rows under `keep`, or the size `smallest`.
template <class T>
struct Provisional {
  T value;  // unless the state is Ready, only a guess: all the drawn rows, or a typical size
  CellState state = CellState::Ready;
  Indices<Trial> probes;  // the trials that a pending choice waits for
};

enum class Purpose { Discover, Evaluate };

// Adds the computations that cells rest on to a plan. Each function returns what the plan holds already if
// it can, and otherwise adds it. A `seed` is an index into the job's seeds.
class PlanBuilder {
 public:
  explicit PlanBuilder(Plan& plan) : plan_(plan), inputs_(*plan.inputs), job_(plan.job()) {}

  const Provisional<Index<Sample>>& rows(Site site, Purpose purpose, int seed);
  // The rows that were drawn, before `keep` left any out. They are the same in every stage.
  Index<Sample> drawn(Index<Sample> sample) const {
    return drawn_.contains(sample) ? drawn_.at(sample) : sample;
  }
  Index<Anchors> anchors(Index<Sample> sample, Intervention intervention, Level level = Level::Edge);
  Index<Trial> trial(Trial trial);

  // The scores that rank a series' members for a size, which matters only to a method that trains for each.
  // A method that discovers them needs the `discovery` rows.
  Index<ScoreSource> scores(const Series& series, const Size& size, int seed,
                            std::optional<Index<Sample>> discovery);

  // The least count of a ranking's members whose verdict is `met` on the anchors' rows.
  Provisional<std::size_t> smallest_size(RankedCircuit ranked, Anchors anchors, int metric);

 private:
  Sample make_sample(Site site, const RowIndices& rows, PromptsRun prompts = PromptsRun::Both);
  Index<Sample> sample(Site site, const RowIndices& rows, PromptsRun prompts = PromptsRun::Both);
  Index<Sample> discovery_sample(Site site, const Draw& draw);
  Provisional<Index<Sample>> kept_rows(Index<Sample> drawn, Metric keep);
  const ScoreFile* score_file(const Series& series);
  TrainingSettings training_settings(const Series& series, const Size& size, int seed) const;
  MeanRows mean_rows(Index<Sample> over) const;
  std::optional<Index<MeanSource>> means(Index<Sample> over, Fill fill, Level level);
  Index<Condition> add_condition(Index<Sample> sample, Intervention intervention, std::vector<Metric> metrics,
                                 Level level = Level::Edge);
  const std::vector<double>* probe_values(Index<Trial> probe, int metric) const;  // null until it has run

  Plan& plan_;
  const Inputs& inputs_;
  const Job& job_;
  std::map<std::tuple<Site, Purpose, int>, Provisional<Index<Sample>>> rows_;
  std::map<std::tuple<Site, RowIndices, PromptsRun>, Index<Sample>> samples_;
  std::map<Index<Sample>, Index<Sample>> drawn_;  // by a sample that `keep` made of it
  // The last part of these two keys says whether they are for neurons.
  std::map<std::tuple<Index<Sample>, Fill, bool, bool>, Index<Anchors>> anchors_;
  std::map<std::tuple<Index<Sample>, Fill, bool>, Index<MeanSource>> means_;
};

}  // namespace circuitsweep
