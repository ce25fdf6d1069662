#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "results/progress.h"
#include "results/results.h"
#include "schedule/estimate.h"
#include "stats/comparison.h"
#include "tables/summary.h"

namespace circuitsweep {

struct CurvePoint {
  int size = 0;         // into the circuit entry's sizes
  double fraction = 0;  // of the graph's members
};
std::vector<CurvePoint> curve_points(const Plan& plan, const Series& series);  // every size but `smallest`

// Whether the sizes, apart from `smallest`, are the ten over which MIB defines CPR and CMD.
bool are_mib_sizes(std::span<const Size> sizes);

// The areas under the curves of one series and variant. A seed has a curve if it has a score at every size.
struct Areas {
  std::vector<bool> has_curve;  // by seed
  BySeed area;                  // of the seeds that have a curve
  BySeed distance;

  bool complete() const { return area.size() == has_curve.size(); }
};

// Turns the stored values of a plan's trials into scores with resamples. Only the resamples that were used
// recently stay in memory.
class Scorer {
 public:
  Scorer(const Plan& plan, Results& results, Failures failures)
      : plan_(plan), results_(results), failures_(std::move(failures)) {}

  bool is_settled(const Cell& cell) const;   // whether its results are stored, or it has failed
  bool is_measured(const Cell& cell) const;  // whether it has a circuit, and has not failed
  ScoredCell score(const Cell& cell);        // for a circuit's cell
  MapRow score_slice(const Cell& cell);      // for a map's cell; it leaves `token` empty

  // The score of the cell's circuit or of one of its extra trials. It is empty if the cell has no score.
  std::optional<Resampled> score_of(const Cell& cell, std::optional<Index<Trial>> trial);
  BySeed scores(const Series& series, int size, int variant);  // empty if any seed has no score
  Areas areas(const Series& series, int variant);

  // What keeps these measured cells, one for each seed, from supporting a comparison.
  std::optional<Ruling> obstacle(std::span<const Cell* const> seeds);
  bool is_empty(std::span<const Cell* const> seeds);  // is_empty_circuit, of measured cells

  const Results& results() const { return results_; }

 private:
  const std::string* failure(const Cell& cell) const;  // null if the cell has not failed
  const Bootstrap& bootstrap(Index<Sample> sample);
  Resampled resample(const Cell& cell, Index<Trial> trial);
  const Resampled& held_mean(const Cell& cell, Index<Trial> trial);  // valid until the next call
  Resampled clean_against_chance(const Cell& cell);
  Witnesses witnesses_of(const Cell& cell);
  const Witness& drawn_accuracy(Index<Sample> kept, Metric keep);  // valid until the next call
  Qualifiers qualifiers_of(const Cell& cell, const ScoredCell& scored) const;
  std::string not_finite_status(const Cell& cell);
  Terms terms(const Cell& cell, Index<Trial> trial);
  std::vector<ScoredSize> curve(const Series& series, int seed, int variant);

  const Plan& plan_;
  Results& results_;
  Failures failures_;
  Lru<Bootstrap, Index<Sample>> bootstraps_{kHeldResampleBytes};
  Lru<Resampled, std::tuple<Index<Sample>, Index<Trial>, int>> means_{kHeldResampleBytes};  // with a metric
  Lru<Witness, Index<Sample>> accuracies_{kHeldResampleBytes};
  Lru<Areas, std::pair<Index<Cell>, int>> areas_{kHeldResampleBytes};           // by first cell and variant
  std::map<std::pair<Index<Sample>, Index<Sample>>, std::size_t> shared_rows_;  // by discovery and evaluation
};

}  // namespace circuitsweep
