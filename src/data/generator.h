#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "base/random.h"
#include "data/dataset.h"

namespace circuitsweep {

inline constexpr std::size_t kGeneratedRows = 8192;

// Makes a task's row for an index. Attempt 0 is the row itself, and later ones are its substitutes.
using Generator = std::function<Row(std::size_t index, int attempt, const WordLength& length)>;

// One of a row's independent streams of random numbers.
Random row_stream(std::size_t index, int stream);

// Fills the templates, in turn, with words. Substitutes take words of one length from each list, and the
// first ones keep the row's clean prompt. Throws InputError where a template is malformed or names a word
// that is not there.
Generator template_generator(const std::vector<Template>& templates, const WordLists& words);

// Gives `dataset` kGeneratedRows rows with distinct clean prompts, or as many as there are, and substitutes.
void generate_rows(const Generator& generator, Dataset& dataset);

}  // namespace circuitsweep
