#pragma once

#include "page/document.h"
#include "page/stored.h"

// Two pictures of one circuit. `cell` is its row of sweep.csv.
namespace circuitsweep::page {

Figure head_map(const Row& cell, const StoredCircuit& stored);
Figure wiring(const Row& cell, const StoredCircuit& stored);

}  // namespace circuitsweep::page
