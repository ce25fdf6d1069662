#pragma once

#include <string>

#include "job/setting.h"

// Changes to a job's settings before its keys are read.
namespace circuitsweep {

// Makes `models`, `datasets` and `circuits` lists of maps, so that --set and the table of keys see one form.
void spell_out(Setting& job);

// Applies the KEY=VALUE of a --set. KEY is dotted. In a list it picks an entry by the name that the results
// give it, which may hold dots, or by its index from 0.
void apply_override(Setting& job, const std::string& assignment);

// An entry that has a `name` and nothing else to say what it is gets that name as its path, task or method.
void use_names_as_sources(Setting& job);

}  // namespace circuitsweep
