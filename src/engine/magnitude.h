#pragma once

#include <filesystem>
#include <vector>

namespace circuitsweep {

// [sources]: the RMS of each head's and each MLP's output weights, and 1 for `input`. Throws InputError.
std::vector<double> read_magnitudes(const std::filesystem::path& model_folder);

}  // namespace circuitsweep
