#pragma once

#include <filesystem>
#include <string_view>

#include "tasks/generator.h"

// The built-in tasks. The generated tasks use words that are single tokens in the common vocabularies, so
// that different models see the same rows.
namespace circuitsweep {

// Indirect object identification (Wang et al. 2022). `corruption` is "abc" or "swap".
Generator ioi_task(std::string_view corruption);

// Year spans (Hanna et al. 2023), corrupted by starting them in the year 01.
Generator greater_than_task();

// Subject-verb agreement across another noun, corrupted by changing the subject's number.
Generator sva_task();

// Reads MMLU's questions. The first `shots` questions are shown, with their answers, before each of the
// others. The corruption rotates the letters that label the options. Throws InputError, or under `keep_bad`
// returns bad rows with their faults.
std::vector<Row> read_questions(const std::filesystem::path& path, int shots, bool keep_bad);

}  // namespace circuitsweep
