#pragma once

#include <array>
#include <filesystem>
#include <string_view>

namespace circuitsweep::testing {

// Random checkpoints with the tiny ones' vocabulary and context, but with rows long enough to reach the
// kernels' vector loops and their remainders, Mix's second chunk of columns, and several tiles of a product.
inline constexpr std::array<std::string_view, 2> kWideModels{"wide_gpt2", "wide_gemma2"};

// The checkpoint is seeded. It is written on first use, to a folder that is removed when the program ends.
std::filesystem::path wide_folder(std::string_view name);

}  // namespace circuitsweep::testing
