#pragma once

#include <vector>

#include "page/document.h"
#include "page/results_file.h"

namespace circuitsweep::page {

// The figures of a neuron-level circuit: the layers in which its neurons lie and, if they have attributions,
// the strongest of them.
std::vector<Figure> neuron_figures(const SweepRow& cell, const StoredCircuit& stored);

}  // namespace circuitsweep::page
