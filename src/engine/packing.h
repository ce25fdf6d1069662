#pragma once

// Prompts as packed rows: no padding, and one row for a token that several prompts share.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "circuitsweep/pair.h"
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

// Every clean prompt, then every corrupted one.
Packing pack_reference(std::span<const Pair> block);

// The rows of a block's tokens in its reference runs.
struct ReferenceRows {
  static ReferenceRows of(const Packing& packing);  // from pack_reference

  RowsByPrompt clean;
  RowsByPrompt corrupted;
};

// The first position at which the two prompts differ, or the last position if they are equal.
int first_difference(const Pair& pair);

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
// as it can be. An item that costs more than `limit` is a range by itself.
std::vector<Range> split_evenly(std::span<const std::int64_t> costs, std::int64_t limit);

}  // namespace circuitsweep::engine
