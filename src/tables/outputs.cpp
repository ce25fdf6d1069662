#include <algorithm>
#include <format>
#include <stdexcept>

#include "base/files.h"
#include "base/log.h"
#include "tables/arrays.h"
#include "tables/manifest.h"
#include "tables/tables.h"

namespace circuitsweep {

std::optional<SweepTables> write_outputs(const Plan& plan, const RankContext& rank, const Sweep& sweep,
                                         const std::filesystem::path& out) {
  Results results(plan, out);
  Scorer scorer(plan, results, sweep.failures());
  const auto left =
      std::ranges::count_if(plan.cells, [&](const Cell& cell) { return !scorer.is_settled(cell); });
  if (left > 0) {
    if (sweep.progress().shard.count == 1)
      throw std::runtime_error("stored results were lost or damaged during the run; run the job again");
    log_line(
        std::format("this shard is finished; the last one writes the tables, and {} cells are left", left));
    return std::nullopt;
  }
  SweepTables tables = make_tables(plan, scorer);
  write_results_h5(plan, results, scorer, out / output::kArrays);
  if (const std::size_t left_out = write_circuits(plan, results, out / output::kCircuitsFolder);
      left_out > 0) {
    log_line(std::format("circuits/ is full at {}; `export` writes the other {}",
                         format_bytes(kCircuitFolderBytes), left_out));
  }
  for (const auto& [name, text] : tables.files) write_file(out / name, text);
  tables.files.clear();  // the report, which is written next, needs as much memory again
  write_manifest(make_manifest(plan, rank), out);
  return tables;
}

}  // namespace circuitsweep
