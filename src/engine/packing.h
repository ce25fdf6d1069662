#pragma once

// Prompts as packed rows: no padding, and one row for a token that several prompts share.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "circuitsweep/pair.h"
#include "kernels/attention.h"

namespace circuitsweep::engine {

using RowsByPrompt = std::vector<std::vector<std::int32_t>>;  // [prompt][position]

// Two computed tokens share a row where they, and all the tokens before them, have equal keys.
struct TokenKey {
  std::int64_t identity = 0;
  std::int32_t fixed = kernels::TokenPlace::kNone;  // its row in the fixed run
  bool computed = true;                             // only a prompt's start may be left out
};

struct Packing {
  explicit Packing(const std::vector<std::vector<TokenKey>>& keys);

  int rows() const { return static_cast<int>(prompts.size()); }
  std::vector<std::int32_t> rows_of(std::size_t prompt) const;

  // f(prompt, position) for each row, from the first prompt that holds it.
  template <class T = std::int32_t, class F>
  std::vector<T> by_row(F f) const {
    std::vector<T> values;
    values.reserve(prompts.size());
    for (std::size_t row = 0; row < prompts.size(); ++row)
      values.push_back(f(owners[row], prompts[row].position));
    return values;
  }

  std::vector<kernels::TokenPlace> places;  // of every prompt's tokens in turn
  std::vector<std::int32_t> starts;         // [prompts + 1], into `places`
  std::vector<kernels::RowPrompt> prompts;  // by row
  std::vector<std::int32_t> owners;         // by row
  std::vector<std::int32_t> end_rows;       // by prompt: its last token's row
  int last_rows = 0;                        // those rows come first, so that a node may stop after them
  int longest = 0;
};

// Every clean prompt, then every corrupted one.
Packing pack_reference(std::span<const Pair> block);

// The first position that differs; the last one, where none does.
int first_difference(const Pair& pair);

struct Range {
  std::size_t first = 0;
  std::size_t count = 0;
};

// Consecutive items in the fewest runs that cost at most `limit` each, as even as can be. An item that
// costs more stands alone.
std::vector<Range> split_evenly(const std::vector<std::int64_t>& costs, std::int64_t limit);

}  // namespace circuitsweep::engine
