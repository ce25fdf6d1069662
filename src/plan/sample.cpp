#include "plan/sample.h"

#include <algorithm>
#include <set>

namespace circuitsweep {

std::vector<Pair> copy_pairs(std::span<const Pair* const> pairs) {
  return {std::from_range, pairs | std::views::transform([](const Pair* pair) { return *pair; })};
}

std::vector<Pair> with_prompts(std::vector<Pair> pairs, PromptsRun prompts) {
  if (prompts == PromptsRun::Both) return pairs;
  for (Pair& pair : pairs) {
    pair.answers = {};
    pair.positions.clear();
    pair.spans.clear();
    if (prompts == PromptsRun::Clean) pair.corrupted = pair.clean;
    if (prompts == PromptsRun::Corrupted) pair.clean = pair.corrupted;
  }
  return pairs;
}

std::vector<Pair> Block::pairs_to_run() const { return with_prompts(copy_pairs(pairs), prompts); }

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

}  // namespace circuitsweep
