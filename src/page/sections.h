#pragma once

#include <string>
#include <vector>

#include "page/document.h"
#include "page/verdicts.h"

// The parts of a report, in their order. Each adds nothing where the runs give it nothing to show, and is
// bounded in length however large they are.
namespace circuitsweep::page {

void add_verdicts(Document& document, const Runs& runs, const std::vector<Task>& tasks);
void add_ranking(Document& document, const Runs& runs);
void add_curves(Document& document, const std::vector<Task>& tasks);
void add_overlap(Document& document, const Runs& runs, const std::vector<Task>& tasks);
void add_transfer(Document& document, const Runs& runs, const std::vector<Task>& tasks);
void add_portraits(Document& document, const std::vector<Task>& tasks);

std::string task_title(const Row& row);     // "gpt2 · ioi · logit_diff"
std::string circuit_title(const Row& row);  // "eap-ig at 2%"

}  // namespace circuitsweep::page
