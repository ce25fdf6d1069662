#pragma once

#include "plan/plan.h"

namespace circuitsweep {

// Logs how many rows each model drops from each dataset, by cause.
void note_dropped_rows(const Inputs& inputs);

// Logs the dropped rows, the rows whose answers a metric cuts to one token, and a few rows' answers as each
// model reads them. No check can recognise every token id of another tokenizer, but a reader can.
void note_rows(const Plan& plan);

}  // namespace circuitsweep
