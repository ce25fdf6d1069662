// How pairs are grouped into blocks. Stored results are keyed by their block's pairs, so any change here, or
// in the sizes that it reads, makes old output folders compute everything again.

#include <algorithm>
#include <ranges>
#include <tuple>

#include "engine/reference.h"

namespace circuitsweep {

std::vector<std::vector<std::size_t>> split_into_blocks(const Architecture& model, DeviceKind device,
                                                        std::span<const Pair> pairs) {
  using namespace engine;
  if (pairs.empty()) return {};
  check_pairs(model, pairs);
  auto order = std::views::iota(0UZ, pairs.size()) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(order, {},
                           [&](std::size_t i) { return std::tie(pairs[i].clean, pairs[i].corrupted); });

  const Tuning tuning = tuning_for(device, model);
  const std::int64_t limit = block_row_limit(model, tuning);
  // A pair costs the reference rows that it adds to those of the pair before it, so a long common start is
  // free. The least cost keeps a block within block_pairs.
  const std::int64_t least = kernels::ceil_div(limit, tuning.block_pairs);
  std::vector<std::int64_t> costs;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Pair& pair = pairs[order[i]];
    const std::int64_t shared =
        i > 0 ? std::ranges::mismatch(pair.clean, pairs[order[i - 1]].clean).in1 - pair.clean.begin()
              : first_difference(pair);
    const std::int64_t clean_rows = std::ssize(pair.clean) - shared;
    const std::int64_t corrupted_rows = std::ssize(pair.corrupted) - first_difference(pair);
    costs.push_back(std::max(least, clean_rows + corrupted_rows));
  }

  std::vector<std::vector<std::size_t>> blocks;
  for (const Range range : split_evenly(costs, limit)) blocks.emplace_back(std::from_range, range.of(order));
  return blocks;
}

}  // namespace circuitsweep
