#pragma once

#include "plan/builder.h"

namespace circuitsweep {

// Adds a grid and its cells for each of the job's maps, at each site, under each metric and each of the first
// `seeds` seeds. Throws InputError past kMaxMapCells.
void add_map_cells(Plan& plan, PlanBuilder& builder, int seeds);

}  // namespace circuitsweep
