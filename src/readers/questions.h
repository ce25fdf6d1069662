#pragma once

#include <filesystem>
#include <vector>

#include "readers/row.h"

namespace circuitsweep {

// MMLU's questions. The first `shots` are shown, answered, before each of the others. The corruption
// rotates the letters that label the options. Throws InputError.
std::vector<Row> read_questions(const std::filesystem::path& path, int shots);

}  // namespace circuitsweep
