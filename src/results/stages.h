#pragma once

#include <filesystem>

#include "plan/plan.h"

// Under `keep` and the size `smallest`, what a cell computes depends on earlier results. Such a cell
// is pending, and names the trials that it waits for: its probes. Once a stage has stored them, the job is
// planned again with their values. The cells and their order never change.
namespace circuitsweep {

std::size_t count_pending(const Plan& plan, const Indices<Cell>& cells);

// The values of the probes that the folder holds and that the plan does not know yet.
ProbeValues new_probe_values(const Plan& plan, const std::filesystem::path& out);

// Plans the job again, with these values too. Returns false, and does nothing, if there are none.
bool replan(Plan& plan, ProbeValues more);

// Plans the job again and again, until the folder holds no more of its probes.
void settle(Plan& plan, const std::filesystem::path& out);

}  // namespace circuitsweep
