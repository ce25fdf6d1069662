#pragma once

#include "page/document.h"
#include "page/results_file.h"

// The two figures of a circuit of edges or nodes.
namespace circuitsweep::page {

Figure head_map(const SweepRow& cell, const StoredCircuit& stored);  // node scores, by layer and head
Figure wiring(const SweepRow& cell, const StoredCircuit& stored);    // the strongest edges and their nodes

}  // namespace circuitsweep::page
