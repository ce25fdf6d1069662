#include "plan/sample.h"

#include <algorithm>
#include <map>
#include <set>

namespace circuitsweep {

std::vector<Pair> copy_pairs(std::span<const Pair* const> pairs) {
  return {std::from_range, pairs | std::views::transform([](const Pair* pair) { return *pair; })};
}

std::vector<std::int64_t> source_rows(const Sample& sample) {
  return {std::from_range, sample.pairs | std::views::transform(&Pair::row)};
}

std::size_t shared_rows(const Sample& discovery, const Sample& evaluated) {
  const std::set prompts(std::from_range, discovery.pairs | std::views::transform(&Pair::clean));
  const bool same_dataset = discovery.site.dataset == evaluated.site.dataset;
  std::size_t shared = 0;
  for (const auto& [pair, row] : std::views::zip(evaluated.pairs, evaluated.rows)) {
    if ((same_dataset && std::ranges::binary_search(discovery.rows, row)) || prompts.contains(pair->clean))
      ++shared;
  }
  return shared;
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
