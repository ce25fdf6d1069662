#pragma once

#include "tables/csv.h"
#include "tables/rows.h"
#include "tables/scorer.h"

// The CSV files that compare circuits (docs/studies.md).
namespace circuitsweep {

// These compare scores, and are made in score_tables.cpp.
CsvText<BaselineRow> baselines_table(const Plan& plan, Scorer& scorer);
CsvText<MinimalityRow> minimality_table(const Plan& plan, Scorer& scorer);
CsvText<DifferenceRow> differences_table(const Plan& plan, Scorer& scorer);
CsvText<TransferRow> transfer_table(const Plan& plan, Scorer& scorer);

// These compare members, and are made in overlap_tables.cpp.
CsvText<StabilityRow> stability_table(const Plan& plan, const Scorer& scorer);
CsvText<OverlapRow> overlap_table(const Plan& plan, const Scorer& scorer);

}  // namespace circuitsweep
