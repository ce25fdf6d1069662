#pragma once

#include <array>
#include <filesystem>
#include <string_view>

namespace circuitsweep::testing {

// Random checkpoints with the tiny ones' vocabulary and context, but with rows long enough to reach the
// kernels' vector loops and their remainders, Mix's second chunk of columns, and several tiles of a product.
// On a GPU, wide_gemma2 has two warps to a row, and heads that are not aligned to 16 bytes.
inline constexpr std::array<std::string_view, 2> kWideModels{"wide_gpt2", "wide_gemma2"};
// Its rows take several turns of a GPU's largest block, and more shared memory than a launch gets unasked.
inline constexpr std::string_view kWidestModel = "wide_as_can_be";

// The checkpoint is seeded. It is written on first use, to a folder that is removed when the program ends.
std::filesystem::path wide_folder(std::string_view name);

}  // namespace circuitsweep::testing
