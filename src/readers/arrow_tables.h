#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// CSV and Parquet: the only user of Apache Arrow. Both throw InputError.
namespace circuitsweep {

inline constexpr std::size_t kMaxDataBytes = std::size_t{1} << 30;  // of a file, and of Parquet unpacked
inline constexpr std::size_t kMaxRows = 2'000'000;

using Cells = std::vector<std::string>;

// Visits every row that is not blank, with its line, where `text` starts at `line`.
void read_csv(std::string_view text, char delimiter, std::int64_t line,
              const std::function<void(Cells cells, std::int64_t line)>& visit);

// Visits every row as an object. Values other than text, numbers, lists and structs of those are null.
void read_parquet(std::string_view bytes, const std::function<void(Json row)>& visit);

}  // namespace circuitsweep
