#pragma once

#include <vector>

#include "page/claims.h"
#include "page/document.h"

// The sections of a report, in their order. A section is left out if the runs give it nothing to show, and
// its length is bounded however large the runs are.
namespace circuitsweep::page {

void add_verdicts(Document& document, const Runs& runs, const std::vector<Experiment>& experiments);
void add_ranking(Document& document, const Runs& runs);
void add_maps(Document& document, const Runs& runs);
void add_curves(Document& document, const std::vector<Experiment>& experiments);
void add_overlap(Document& document, const Runs& runs, const std::vector<Experiment>& experiments);
void add_transfer(Document& document, const Runs& runs, const std::vector<Experiment>& experiments);
void add_circuits(Document& document, const std::vector<Experiment>& experiments);

}  // namespace circuitsweep::page
