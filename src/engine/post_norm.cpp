#include "engine/post_norm.h"

#include <algorithm>
#include <iterator>

namespace circuitsweep::engine {

SourceChange PostNormTerms::widen(const SourceChange& edit, const Sources& from, const Sources& to) const {
  std::vector<bool> exchanged(model_.layers);
  for (const Sources* list : {&edit.added, &edit.removed}) {
    for (const int source : *list) {
      if (const Place place = graph_.place(source); place.kind == Place::Kind::Head)
        exchanged[place.layer] = true;
    }
  }
  const auto widened = [&](const Sources& all, const Sources& changed) {
    Sources wider;
    std::ranges::copy_if(all, std::back_inserter(wider), [&](int source) -> bool {
      const Place place = graph_.place(source);
      return place.kind == Place::Kind::Head ? exchanged[place.layer]
                                             : std::ranges::binary_search(changed, source);
    });
    return wider;
  };
  return {.added = widened(to, edit.added), .removed = widened(from, edit.removed)};
}

void PostNormTerms::add_terms(const Sources& sources, float sign, SlotSum& sum) {
  for (auto next = sources.begin(); next != sources.end();) {
    const Place place = graph_.place(*next);
    if (place.kind != Place::Kind::Head) {
      sum.terms.push_back({.slot = initial_slot(model_, *next++), .sign = sign});
      continue;
    }
    const auto end = std::lower_bound(next, sources.end(), graph_.mlp(place.layer));
    const int scale = first_scale(place.layer, {next, end}, sum.need);
    for (; next != end; ++next)
      sum.terms.push_back({.slot = initial_slot(model_, *next), .sign = sign, .scale = scale});
    sum.terms.push_back({.slot = head_sum_slot(place.layer), .sign = sign, .scale = scale + 1});
  }
}

int PostNormTerms::first_scale(int layer, const Sources& heads, Need need) {
  std::vector<HeadSubset>& subsets = schedule_.layers[layer].subsets;
  const auto [found, fresh] = subsets_.try_emplace(heads, subsets.size());
  if (fresh) {
    subsets.push_back({.heads = {.need = need}, .first_scale = schedule_.scales});
    for (const int head : heads) subsets.back().heads.terms.push_back({.slot = initial_slot(model_, head)});
    schedule_.scales += 2;
  }
  HeadSubset& subset = subsets[found->second];
  subset.heads.need = std::max(subset.heads.need, need);
  return subset.first_scale;
}

}  // namespace circuitsweep::engine
