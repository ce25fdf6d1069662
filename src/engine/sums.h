#pragma once

// Writes destinations' inputs as sums of slots.
//
// A sum can list a destination's live sources. If most edges are live, it is shorter to keep a running total
// of all the differences so far, and to subtract the sources that are not live. Each sum takes the shorter
// form.

#include <vector>

#include "engine/post_norm.h"
#include "engine/schedule.h"

namespace circuitsweep::engine {

class SumWriter {
 public:
  // Adds the HeadSubsets that its sums need to `schedule`.
  SumWriter(const Architecture& model, const Liveness& live, Schedule& schedule)
      : model_(model), live_(live), post_norms_(model, schedule) {}

  // For destinations that read the stream at one depth. Calls must come in the order of their depths.
  Inputs inputs(const std::vector<int>& destinations);

 private:
  SourceChange change(const Sources& from, const Sources& to) const;
  SlotSum sum_of(const SourceChange& edit, Need need);
  SlotSum sum_from_total(const SourceChange& edit, Need need);
  void add_terms(const Sources& sources, float sign, SlotSum& sum);

  const Architecture& model_;
  const Liveness& live_;
  PostNormTerms post_norms_;
  Sources total_;  // the sources that the running total holds so far
};

}  // namespace circuitsweep::engine
