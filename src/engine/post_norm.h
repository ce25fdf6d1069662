#pragma once

// Sums of slots in a model with post-attention norms. Such a norm is not linear, so the heads of a layer that
// a destination sees act as one source: a HeadSubset, whose terms kernels::SubsetScales explains.

#include <map>
#include <vector>

#include "engine/schedule.h"

namespace circuitsweep::engine {

// What turns one sum of sources into another.
struct SourceChange {
  Sources added;
  Sources removed;
};

class PostNormTerms {
 public:
  PostNormTerms(const Architecture& model, Schedule& schedule)
      : model_(model), graph_(Graph::of(model)), schedule_(schedule) {}

  // `edit` turns `from` into `to`. In each layer where it changes a head, the result exchanges the whole
  // subset.
  SourceChange widen(const SourceChange& edit, const Sources& from, const Sources& to) const;
  // Appends the terms of `sources` to `sum`, and adds any new subsets to the schedule.
  void add_terms(const Sources& sources, float sign, SlotSum& sum);

 private:
  int first_scale(int layer, const Sources& heads, Need need);

  const Architecture& model_;
  Graph graph_;
  Schedule& schedule_;
  std::map<Sources, std::size_t> subsets_;  // each subset's index in its layer's list
};

}  // namespace circuitsweep::engine
