#pragma once

#include <filesystem>
#include <vector>

#include "plan/plan.h"

// Under `keep: correct` and the size `smallest`, what a cell computes depends on earlier results. Such a cell
// is pending, and names the trials that it waits for. Once those are stored, the job is planned again with
// their values. The cells and their order never change.
namespace circuitsweep {

// Which of the wanted cells are pending.
std::vector<bool> pending_cells(const Plan& plan, std::vector<bool> wanted);

// The stored values of trials that the plan waits for.
Findings new_findings(const Plan& plan, const std::filesystem::path& out);

// Plans again with these too. Returns whether there were any.
bool replan(Plan& plan, Findings more);

// Takes the plan as far as the folder's results allow.
void settle(Plan& plan, const std::filesystem::path& out);

}  // namespace circuitsweep
