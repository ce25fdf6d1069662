#pragma once

// Writes destinations' inputs as sums of slots.
//
// A sum can list a destination's live sources. If most edges are live, it is shorter to keep a running total
// of all the differences so far, and to subtract the sources that are not live. Each sum takes the shorter
// form.
//
// A post-attention norm is not linear. In a model with such norms, the heads of a layer that a destination
// sees therefore act as one source: a HeadSubset, whose terms kernels::SubsetScales explains.

#include <map>
#include <vector>

#include "engine/schedule.h"

namespace circuitsweep::engine {

// What turns one sum of sources into another.
struct SourceChange {
  Sources added;
  Sources removed;
};

class SumWriter {
 public:
  // Adds the HeadSubsets that its sums need to `schedule`.
  SumWriter(const Architecture& model, const Liveness& live, const SlotMap& slots, Schedule& schedule)
      : model_(model), live_(live), slots_(slots), schedule_(schedule) {}

  // For destinations that read the stream at one depth. Calls must come in the order of their depths.
  Inputs inputs(const std::vector<int>& destinations);

 private:
  SourceChange change(const Sources& from, const Sources& to) const;
  SlotSum sum_of(const SourceChange& edit, Need need);
  SlotSum sum_from_total(const SourceChange& edit, Need need);
  void add_terms(const Sources& sources, float sign, SlotSum& sum);
  int first_scale(int layer, const Sources& heads, Need need);

  const Architecture& model_;
  const Liveness& live_;
  const SlotMap& slots_;
  Schedule& schedule_;
  std::map<Sources, std::size_t> subsets_;  // each subset's index in its layer's list
  Sources total_;                           // the sources that the running total holds so far
};

}  // namespace circuitsweep::engine
