#pragma once

// Prompts as packed rows: no padding, and one row for a token that several prompts share.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/targets.h"
#include "kernels/portable/attention.h"

namespace circuitsweep::engine {

using RowsByPrompt = std::vector<std::vector<std::int32_t>>;  // [prompt][position]

// Two computed tokens share a row if they, and all the tokens before them, have equal keys.
struct TokenKey {
  std::int64_t identity = 0;
  std::int32_t base_row = kernels::TokenPlace::kNone;  // its row in the base run
  bool computed = true;                                // false only for tokens at the start of a prompt
};

struct Packing {
  explicit Packing(const std::vector<std::vector<TokenKey>>& keys);

  int rows() const { return static_cast<int>(prompts.size()); }
  std::vector<std::int32_t> rows_of(std::size_t prompt) const;

  // Collects f(prompt, position) for each row, with the first prompt that holds the row.
  template <class T = std::int32_t, class F>
  std::vector<T> by_row(F f) const {
    std::vector<T> values;
    values.reserve(prompts.size());
    for (std::size_t row = 0; row < prompts.size(); ++row)
      values.push_back(f(first_prompts[row], prompts[row].position));
    return values;
  }

  std::vector<kernels::TokenPlace> places;  // of every prompt's tokens in turn
  std::vector<std::int32_t> starts;         // [prompts + 1], into `places`
  std::vector<kernels::RowPrompt> prompts;  // by row
  std::vector<std::int32_t> first_prompts;  // by row: the first prompt that holds it
  std::vector<std::int32_t> end_rows;       // by prompt: its last token's row
  int last_rows = 0;  // how many those are; they come first, so that work can stop after them
  int longest = 0;
};

// Every target's clean prompt, then every corrupted one.
Packing pack_reference(std::span<const Target> targets);

// The rows of the targets' tokens in their reference runs.
struct ReferenceRows {
  static ReferenceRows of(const Packing& packing);  // from pack_reference

  const RowsByPrompt& of(Side side) const { return side == Side::Clean ? clean : corrupted; }
  std::vector<std::int32_t> positions() const;  // by row

  RowsByPrompt clean;
  RowsByPrompt corrupted;
  int count = 0;
};

// A block's pairs, its targets and their rows: all that is known of its reference runs without weights.
struct TargetRows {
  explicit TargetRows(std::span<const Pair> block, std::span<const Metric> metrics = {});
  TargetRows(TargetRows&&) = default;  // A copy's targets would point into the original.

  std::size_t pair_index(const Target& target) const { return target.pair - pairs.data(); }

  std::vector<Pair> pairs;
  std::vector<Target> targets;
  ReferenceRows rows;
};

// Consecutive items of a list.
struct Range {
  std::size_t first = 0;
  std::size_t count = 0;

  template <class Items>
  auto of(const Items& items) const {
    return std::span(items).subspan(first, count);
  }
};

// Splits a list into the fewest ranges that cost at most `limit` each, and makes the dearest range as cheap
// as it can be. An item that costs more than `limit` is a range by itself. An item that costs nothing stays
// with the item before it.
std::vector<Range> split_evenly(std::span<const std::int64_t> costs, std::int64_t limit);

}  // namespace circuitsweep::engine
