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
    if (const std::optional<int> stream = slots_.streams[destination])
      result.sums.back().terms.push_back({.slot = *stream});
  }
  return result;
}

SourceChange SumWriter::change(const Sources& from, const Sources& to) const {
  SourceChange edit;
  std::ranges::set_difference(to, from, std::back_inserter(edit.added));
  std::ranges::set_difference(from, to, std::back_inserter(edit.removed));
  if (!model_.post_norms) return edit;

  // If the edit changes a head, it must exchange the whole subset of that layer.
  std::vector<bool> exchanged(model_.layers);
  for (const Sources* list : {&edit.added, &edit.removed}) {
    for (const int source : *list) {
      if (const Place place = live_.graph.place(source); place.kind == Place::Kind::Head)
        exchanged[place.layer] = true;
    }
  }
  const auto widened = [&](const Sources& all, const Sources& changed) {
    Sources wider;
    std::ranges::copy_if(all, std::back_inserter(wider), [&](int source) -> bool {
      const Place place = live_.graph.place(source);
      return place.kind == Place::Kind::Head ? exchanged[place.layer]
                                             : std::ranges::binary_search(changed, source);
    });
    return wider;
  };
  return {.added = widened(to, edit.added), .removed = widened(from, edit.removed)};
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
  for (auto next = sources.begin(); next != sources.end();) {
    if (!model_.post_norms || live_.graph.place(*next).kind != Place::Kind::Head) {
      sum.terms.push_back({.slot = slots_.sources[*next++], .sign = sign});
      continue;
    }
    const int layer = live_.graph.place(*next).layer;
    const auto end = std::lower_bound(next, sources.end(), live_.graph.mlp(layer));
    const int scale = first_scale(layer, {next, end}, sum.need);
    for (; next != end; ++next)
      sum.terms.push_back({.slot = slots_.sources[*next], .sign = sign, .scale = scale});
    sum.terms.push_back({.slot = head_sum_slot(layer), .sign = sign, .scale = scale + 1});
  }
}

// The first of a subset's two scales. A new subset is added to the schedule.
int SumWriter::first_scale(int layer, const Sources& heads, Need need) {
  std::vector<HeadSubset>& subsets = schedule_.layers[layer].subsets;
  const auto [found, fresh] = subsets_.try_emplace(heads, subsets.size());
  if (fresh) {
    subsets.push_back({.heads = {.need = need}, .first_scale = schedule_.scales});
    for (const int head : heads) subsets.back().heads.terms.push_back({.slot = slots_.sources[head]});
    schedule_.scales += 2;
  }
  HeadSubset& subset = subsets[found->second];
  subset.heads.need = std::max(subset.heads.need, need);
  return subset.first_scale;
}

}  // namespace circuitsweep::engine
