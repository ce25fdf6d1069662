#pragma once

#include "plan/plan.h"

namespace circuitsweep {

// Logs what a user must know about the rows before a run starts.
void note_rows(const Plan& plan);

}  // namespace circuitsweep
