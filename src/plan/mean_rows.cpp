#include "plan/mean_rows.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "base/hash.h"
#include "base/random.h"

namespace circuitsweep {
namespace {

using Prompts = std::set<std::vector<Token>>;

struct GroupRows {
  RowIndices ablated;
  RowIndices held_out;
  Prompts prompts;         // the clean prompts of both lists
  std::size_t wanted = 0;  // held-out rows

  bool is_large() const { return prompts.size() >= kLargeMeanGroup; }
  // A few held-out rows make a rough mean, which is better than a leak only if the whole group is small.
  bool has_enough() const {
    return held_out.size() >= (is_large() ? kFewestHeldOutRows : kSmallestMeanGroup);
  }
};

// Every row, with those of the sample's own file first. Files are often sorted, so the order is random.
RowIndices candidate_rows(const Dataset& dataset, const Sample& sample) {
  RowIndices rows(std::from_range, std::views::iota(0UZ, dataset.rows.size()));
  Random(Hasher().add("mean rows").seed()).shuffle(rows);
  const auto is_main = [&](std::size_t row) { return row < dataset.main_rows; };
  std::ranges::stable_partition(
      rows, [&](std::size_t row) { return is_main(row) == is_main(sample.rows.front()); });
  return rows;
}

}  // namespace

MeanRows choose_mean_rows(const Dataset& dataset, const EncodedDataset& encoded, const Sample& ablated,
                          const Sample& drawn, bool over_corrupted) {
  std::map<std::string, GroupRows> groups;
  for (const auto [pair, row] : std::views::zip(ablated.pairs, ablated.rows)) {
    GroupRows& group = groups[pair->group];
    group.ablated.push_back(row);
    group.prompts.insert(pair->clean);
    group.wanted = std::clamp(group.ablated.size(), kFewestHeldOutRows, kMostHeldOutRows);
  }
  const RowIndices candidates = candidate_rows(dataset, ablated);
  const auto hold_out = [&](const Prompts& avoided) {
    for (const std::size_t row : candidates) {
      const std::optional<Pair>& pair = encoded.pairs[row];
      if (!pair || !groups.contains(pair->group)) continue;
      GroupRows& group = groups.at(pair->group);
      if (group.held_out.size() >= group.wanted) continue;
      if (avoided.contains(pair->clean) || (over_corrupted && avoided.contains(pair->corrupted))) continue;
      // A prompt that the group already has would add nothing to its mean.
      if (group.prompts.insert(pair->clean).second) group.held_out.push_back(row);
    }
  };
  const Prompts in_use(std::from_range, drawn.pairs | std::views::transform(&Pair::clean));
  Prompts in_use_or_reserved = in_use;
  for (const std::size_t row : drawn.reserved) {
    if (encoded.pairs[row]) in_use_or_reserved.insert(encoded.pairs[row]->clean);
  }
  hold_out(in_use_or_reserved);
  // A small group takes reserved rows rather than give its own rows their answers.
  for (GroupRows& group : std::views::values(groups))
    group.wanted = group.has_enough() || group.is_large() ? 0 : kFewestHeldOutRows;
  hold_out(in_use);

  MeanRows rows;
  for (GroupRows& group : std::views::values(groups)) {
    std::ranges::sort(group.held_out);
    if (group.has_enough()) {
      rows.held_out.push_back(std::move(group.held_out));
    } else {
      rows.own.append_range(group.ablated);
      rows.own.append_range(group.held_out);
    }
  }
  std::ranges::sort(rows.own);
  return rows;
}

RowIndices top_up_rows(const EncodedDataset& dataset, const Sample& sample) {
  const std::vector<Pair> population = mean_population(dataset, copy_pairs(sample.pairs));
  std::multimap<std::int64_t, const Pair*> wanted;  // by Pair::row, which repeats in a dataset of two files
  for (const Pair& pair : std::span(population).subspan(sample.pairs.size())) wanted.emplace(pair.row, &pair);
  RowIndices rows;
  for (std::size_t row = 0; row < dataset.pairs.size() && !wanted.empty(); ++row) {
    if (!dataset.pairs[row]) continue;
    const auto [first, last] = wanted.equal_range(dataset.pairs[row]->row);
    const auto found =
        std::find_if(first, last, [&](const auto& entry) { return *entry.second == dataset.pairs[row]; });
    if (found == last) continue;
    rows.push_back(row);
    wanted.erase(found);
  }
  return rows;
}

}  // namespace circuitsweep
