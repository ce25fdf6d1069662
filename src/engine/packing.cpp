#include "engine/packing.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace circuitsweep::engine {
namespace {

using kernels::TokenPlace;

std::vector<Range> split_greedily(const std::vector<std::int64_t>& costs, std::int64_t limit) {
  std::vector<Range> runs;
  std::int64_t spent = 0;
  for (std::size_t item = 0; item < costs.size(); ++item) {
    if (runs.empty() || spent + costs[item] > limit) {
      runs.push_back({item, 0});
      spent = 0;
    }
    spent += costs[item];
    ++runs.back().count;
  }
  return runs;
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
  const auto owners = packing.owners;
  for (std::size_t row = 0; row < renamed.size(); ++row) {
    if (renamed[row] == TokenPlace::kNone) renamed[row] = next++;
    packing.prompts[renamed[row]] = prompts[row];
    packing.owners[renamed[row]] = owners[row];
  }
  for (TokenPlace& place : packing.places) {
    if (place.own != TokenPlace::kNone) place.own = renamed[place.own];
  }
}

}  // namespace

Packing::Packing(const std::vector<std::vector<TokenKey>>& keys) : starts{0} {
  // A row by the place of the token before it, and its own key.
  std::map<std::tuple<std::int32_t, std::int32_t, std::int64_t, std::int32_t>, std::int32_t> known;
  for (const std::vector<TokenKey>& prompt : keys) {
    const auto length = static_cast<std::int32_t>(prompt.size());
    TokenPlace place;
    std::int32_t first_owned = length;
    for (std::int32_t position = 0; position < length; ++position) {
      const TokenKey& key = prompt[position];
      if (key.computed) {
        const auto [found, fresh] =
            known.try_emplace({place.own, place.fixed, key.identity, key.fixed}, rows());
        if (fresh) {
          first_owned = std::min(first_owned, position);
          prompts.push_back({starts.back(), position, length, first_owned});
          owners.push_back(static_cast<std::int32_t>(end_rows.size()));
        }
        place.own = found->second;
      }
      place.fixed = key.fixed;
      places.push_back(place);
    }
    end_rows.push_back(place.own);
    starts.push_back(starts.back() + length);
    longest = std::max(longest, length);
  }
  move_last_rows_first(*this);
}

std::vector<std::int32_t> Packing::rows_of(std::size_t prompt) const {
  std::vector<std::int32_t> found;
  for (std::int32_t i = starts[prompt]; i < starts[prompt + 1]; ++i) found.push_back(places[i].own);
  return found;
}

Packing pack_reference(std::span<const Pair> block) {
  std::vector<std::vector<TokenKey>> keys;
  for (const auto side : {&Pair::clean, &Pair::corrupted}) {
    for (const Pair& pair : block) {
      std::vector<TokenKey>& prompt = keys.emplace_back();
      for (const Token token : pair.*side) prompt.push_back({.identity = token});
    }
  }
  return Packing(keys);
}

int first_difference(const Pair& pair) {
  const auto differs = std::ranges::mismatch(pair.clean, pair.corrupted).in1;
  return static_cast<int>(std::min(differs, pair.clean.end() - 1) - pair.clean.begin());
}

std::vector<Range> split_evenly(const std::vector<std::int64_t>& costs, std::int64_t limit) {
  const std::size_t fewest = split_greedily(costs, limit).size();
  std::int64_t too_small = 0;
  while (too_small + 1 < limit) {
    const std::int64_t middle = too_small + (limit - too_small) / 2;
    (split_greedily(costs, middle).size() > fewest ? too_small : limit) = middle;
  }
  return split_greedily(costs, limit);
}

}  // namespace circuitsweep::engine
