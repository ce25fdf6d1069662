#pragma once

#include <string_view>

#include "tasks/generator.h"

// The built-in generated tasks. Their words are single tokens in the common vocabularies, so that models
// see the same rows.
namespace circuitsweep {

// Indirect object identification (Wang et al. 2022). `corruption` is "abc" or "swap".
Generator ioi_task(std::string_view corruption);

// Year spans (Hanna et al. 2023), corrupted by starting them in the year 01.
Generator greater_than_task();

// Subject-verb agreement across another noun, corrupted by changing the subject's number.
Generator sva_task();

}  // namespace circuitsweep
