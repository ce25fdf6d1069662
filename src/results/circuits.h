#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <tuple>
#include <utility>

#include "plan/plan.h"
#include "store/lru.h"

namespace circuitsweep {

// `sums` is the scores' table if they are of a kind that is stored, and is otherwise not read.
Scores make_scores(const Plan& plan, Index<ScoreSource> index, std::span<const std::int64_t> sums);

// Turns trials into their circuits. It keeps the rankings that it used last.
class TrialCircuits {
 public:
  using ScoresOf = std::function<Scores(Index<ScoreSource>)>;
  TrialCircuits(const Plan& plan, ScoresOf scores_of) : plan_(plan), scores_of_(std::move(scores_of)) {}

  Circuit of(const Trial& trial);  // the empty circuit for an unpatched run

 private:
  static constexpr std::size_t kHeldOrderBytes = std::size_t{32} << 20;
  const Order& order_of(const RankedCircuit& ranked);

  const Plan& plan_;
  ScoresOf scores_of_;
  Lru<Order, std::tuple<Index<ScoreSource>, Level, Ranking>> orders_{kHeldOrderBytes};
};

}  // namespace circuitsweep
