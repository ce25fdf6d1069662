#include "engine/packing.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace circuitsweep::engine {
namespace {

using kernels::TokenPlace;

std::vector<Range> split_greedily(std::span<const std::int64_t> costs, std::int64_t limit) {
  std::vector<Range> ranges;
  std::int64_t spent = 0;
  for (std::size_t item = 0; item < costs.size(); ++item) {
    if (ranges.empty() || (costs[item] > 0 && spent + costs[item] > limit)) {
      ranges.push_back({.first = item});
      spent = 0;
    }
    spent += costs[item];
    ++ranges.back().count;
  }
  return ranges;
}

void move_last_rows_first(Packing& packing) {
  std::vector<std::int32_t> renamed(packing.prompts.size(), TokenPlace::kNone);
  std::int32_t next = 0;
  for (std::int32_t& row : packing.end_rows) {
    if (renamed[row] == TokenPlace::kNone) renamed[row] = next++;
    row = renamed[row];
  }
  packing.last_rows = next;
  const auto prompts = packing.prompts;
  const auto first_prompts = packing.first_prompts;
  for (std::size_t row = 0; row < renamed.size(); ++row) {
    if (renamed[row] == TokenPlace::kNone) renamed[row] = next++;
    packing.prompts[renamed[row]] = prompts[row];
    packing.first_prompts[renamed[row]] = first_prompts[row];
  }
  for (TokenPlace& place : packing.places) {
    if (place.row != TokenPlace::kNone) place.row = renamed[place.row];
  }
}

}  // namespace

Packing::Packing(const std::vector<std::vector<TokenKey>>& keys) : starts{0} {
  // The rows so far, as a tree. Entry r + 1 holds the rows that follow row r, and entry 0 those that follow
  // no computed token. They are keyed by the base row of the token before, and by their TokenKey.
  std::vector<std::map<std::tuple<std::int32_t, std::int64_t, std::int32_t>, std::int32_t>> following(1);
  for (const std::vector<TokenKey>& prompt : keys) {
    const auto length = static_cast<std::int32_t>(prompt.size());
    TokenPlace place;
    std::int32_t first_unshared = length;
    for (std::int32_t position = 0; position < length; ++position) {
      const TokenKey& key = prompt[position];
      if (key.computed) {
        const auto [found, fresh] =
            following[place.row + 1].try_emplace({place.base_row, key.identity, key.base_row}, rows());
        place.row = found->second;
        if (fresh) {
          following.emplace_back();
          first_unshared = std::min(first_unshared, position);
          prompts.push_back({.path = starts.back(),
                             .position = position,
                             .length = length,
                             .first_unshared = first_unshared});
          first_prompts.push_back(static_cast<std::int32_t>(end_rows.size()));
        }
      }
      place.base_row = key.base_row;
      places.push_back(place);
    }
    end_rows.push_back(place.row);
    starts.push_back(starts.back() + length);
    longest = std::max(longest, length);
  }
  move_last_rows_first(*this);
}

std::vector<std::int32_t> Packing::rows_of(std::size_t prompt) const {
  std::vector<std::int32_t> found;
  for (std::int32_t i = starts[prompt]; i < starts[prompt + 1]; ++i) found.push_back(places[i].row);
  return found;
}

Packing pack_reference(std::span<const Target> targets) {
  std::vector<std::vector<TokenKey>> keys;
  for (const Side side : {Side::Clean, Side::Corrupted}) {
    for (const Target& target : targets) {
      std::vector<TokenKey>& prompt = keys.emplace_back();
      for (int position = 0; position < target.length(side); ++position)
        prompt.push_back({.identity = target.token(side, position)});
    }
  }
  return Packing(keys);
}

ReferenceRows ReferenceRows::of(const Packing& packing) {
  const std::size_t targets = packing.end_rows.size() / 2;
  ReferenceRows rows{.count = packing.rows()};
  for (std::size_t target = 0; target < targets; ++target) {
    rows.clean.push_back(packing.rows_of(target));
    rows.corrupted.push_back(packing.rows_of(targets + target));
  }
  return rows;
}

std::vector<std::int32_t> ReferenceRows::positions() const {
  std::vector<std::int32_t> by_row(count);
  for (const Side side : {Side::Clean, Side::Corrupted}) {
    for (const std::vector<std::int32_t>& prompt : of(side)) {
      for (std::int32_t position = 0; position < std::ssize(prompt); ++position)
        by_row[prompt[position]] = position;
    }
  }
  return by_row;
}

TargetRows::TargetRows(std::span<const Pair> block, std::span<const Metric> metrics)
    : pairs(std::from_range, block),
      targets(targets_of(pairs, metrics)),
      rows(ReferenceRows::of(pack_reference(targets))) {}

std::vector<Range> split_evenly(std::span<const std::int64_t> costs, std::int64_t limit) {
  const std::size_t fewest = split_greedily(costs, limit).size();
  std::int64_t too_small = 0;
  while (too_small + 1 < limit) {
    const std::int64_t middle = too_small + (limit - too_small) / 2;
    (split_greedily(costs, middle).size() > fewest ? too_small : limit) = middle;
  }
  return split_greedily(costs, limit);
}

}  // namespace circuitsweep::engine
