#pragma once

#include <vector>

#include "cli/checkup.h"
#include "run/check_model.h"

namespace circuitsweep {

// A model in each precision, of GPT-2's and of Llama-3.2-1B's widths.
std::vector<CheckModel> usual_check_models();

// Reports the driver, the cards and the transfers between ranks, and makes the self-check on `models`. A lone
// process checks every card that it can see, and each of several ranks its own. Every rank calls this.
void examine_gpus(const Group& group, const std::vector<CheckModel>& models, Checkup& checkup);

}  // namespace circuitsweep
