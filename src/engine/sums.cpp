#include "engine/sums.h"

#include <algorithm>
#include <iterator>

namespace circuitsweep::engine {
namespace {

// Whether editing the running total, which is one more term, takes fewer terms than listing `wanted`.
bool is_shorter(const SourceChange& edit, const Sources& wanted) {
  return edit.added.size() + edit.removed.size() + 1 < wanted.size();
}

}  // namespace

Inputs SumWriter::inputs(const std::vector<int>& destinations) {
  Inputs result;
  if (destinations.empty()) return result;
  // The total serves every token, so it holds only the nodes that are computed at every token.
  Sources everything;
  for (int source = 0; source < live_.graph.reach(destinations.front()); ++source) {
    if (live_.nodes[source] == Need::Everywhere) everything.push_back(source);
  }
  const auto gains_by_update = [&](int destination) {
    const Sources& wanted = live_.sources[destination];
    return live_.destination(destination) == Need::Everywhere &&
           is_shorter(change(everything, wanted), wanted);
  };
  if (everything != total_ && std::ranges::any_of(destinations, gains_by_update)) {
    result.new_total = sum_from_total(change(total_, everything), Need::Everywhere);
    total_ = everything;
  }
  for (const int destination : destinations) {
    const Sources& wanted = live_.sources[destination];
    const Need need = live_.destination(destination);
    const SourceChange edit = change(total_, wanted);
    result.sums.push_back(is_shorter(edit, wanted) ? sum_from_total(edit, need)
                                                   : sum_of({.added = wanted}, need));
  }
  return result;
}

SourceChange SumWriter::change(const Sources& from, const Sources& to) const {
  SourceChange edit;
  std::ranges::set_difference(to, from, std::back_inserter(edit.added));
  std::ranges::set_difference(from, to, std::back_inserter(edit.removed));
  if (model_.post_norms) return post_norms_.widen(edit, from, to);
  return edit;
}

SlotSum SumWriter::sum_of(const SourceChange& edit, Need need) {
  SlotSum sum{.need = need};
  add_terms(edit.added, 1, sum);
  add_terms(edit.removed, -1, sum);
  return sum;
}

SlotSum SumWriter::sum_from_total(const SourceChange& edit, Need need) {
  SlotSum sum = sum_of(edit, need);
  if (!total_.empty()) sum.terms.push_back({.slot = total_slot(model_)});
  return sum;
}

void SumWriter::add_terms(const Sources& sources, float sign, SlotSum& sum) {
  if (model_.post_norms) {
    post_norms_.add_terms(sources, sign, sum);
    return;
  }
  for (const int source : sources) sum.terms.push_back({.slot = initial_slot(model_, source), .sign = sign});
}

}  // namespace circuitsweep::engine
