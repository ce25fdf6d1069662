#pragma once

#include "report/page/document.h"
#include "report/page/stored.h"

// Two pictures of one circuit. `cell` is its row of sweep.csv.
namespace circuitsweep::page {

Figure head_map(const Row& cell, const StoredCircuit& stored);
Figure wiring(const Row& cell, const StoredCircuit& stored);

}  // namespace circuitsweep::page
