#pragma once

#include <filesystem>
#include <string_view>

#include "tasks/generator.h"

// The built-in tasks. Those that need prompts of equal length use words that are single tokens in the
// common vocabularies, so that different models see the same rows.
namespace circuitsweep {

// Indirect object identification (Wang et al. 2022). `corruption` is "abc" or "swap".
Generator ioi_task(std::string_view corruption);

// Year spans (Hanna et al. 2023), corrupted by starting them in the year 01.
Generator greater_than_task();

// Subject-verb agreement across another noun, corrupted by changing the subject's number.
Generator sva_task();

// A country's capital, corrupted by naming another country. Names and answers may have several tokens.
Generator capitals_task();

// The sum of two numbers, all of two digits, corrupted by two other numbers whose sum is in another decade.
Generator addition_task();

// Induction (Olsson et al. 2022): random words, and then a cue of three of them again. The answer is the word
// that followed the cue. The corruption swaps the cue's first occurrence with three other words.
Generator induction_task();

// Reads MMLU's questions. The first `shots` questions are shown, with their answers, before each of the
// others. The corruption rotates the letters that label the options. Throws InputError, or under `keep_bad`
// returns bad rows with their faults.
std::vector<Row> read_questions(const std::filesystem::path& path, int shots, bool keep_bad);

}  // namespace circuitsweep
