#pragma once

#include <string>

#include "tables/scorer.h"

// The text of the CSV files that compare circuits (docs/results.md).
namespace circuitsweep {

std::string baselines_table(const Plan& plan, Scorer& scorer);
std::string minimality_table(const Plan& plan, Scorer& scorer);
std::string differences_table(const Plan& plan, Scorer& scorer);
std::string transfer_table(const Plan& plan, Scorer& scorer);
std::string stability_table(const Plan& plan, const Scorer& scorer);
std::string overlap_table(const Plan& plan, const Scorer& scorer);

}  // namespace circuitsweep
