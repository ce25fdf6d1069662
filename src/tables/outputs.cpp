#include <algorithm>
#include <format>
#include <ranges>
#include <stdexcept>

#include "base/files.h"
#include "base/log.h"
#include "results/output_set.h"
#include "tables/arrays.h"
#include "tables/earlier.h"
#include "tables/manifest.h"
#include "tables/tables.h"

namespace circuitsweep {
namespace {

namespace fs = std::filesystem;

// A job may read a file that an earlier job wrote to circuits/. That file stays, or the job could not be run
// again.
void carry_over_read_circuits(const InputCopies& inputs, const fs::path& staged, const fs::path& out) {
  OutputNames names = outputs_in(out);
  std::erase_if(names, [&](const std::string& name) {
    std::error_code gone;
    const auto is_this = [&](const std::string& input) { return fs::equivalent(input, out / name, gone); };
    return fs::exists(staged / name) || std::ranges::none_of(std::views::keys(inputs), is_this);
  });
  copy_outputs(out, staged, names);
}

void publish_outputs(Json manifest, const fs::path& staged, const fs::path& out) {
  if (const std::optional<Json> threshold = first_threshold_of(out)) manifest["first_threshold"] = *threshold;
  manifest["outputs"] = checksums_of(staged, outputs_in(staged));
  write_manifest(manifest, staged);
  check_no_links(out);
  keep_replaced_outputs(staged, out);
  swap_outputs(staged, out);
}

}  // namespace

std::optional<SweepTables> write_outputs(const Plan& plan, const RankContext& rank, const Sweep& sweep,
                                         const fs::path& out) {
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
  const StagingFolder staged(out);
  write_results_h5(plan, results, scorer, tables.map_scores, staged.path() / output::kArrays);
  if (const std::size_t left_out = write_circuits(plan, results, staged.path() / output::kCircuitsFolder);
      left_out > 0) {
    log_line(std::format("circuits/ is full at {}; `export` writes the other {}",
                         format_bytes(kCircuitFolderBytes), left_out));
  }
  for (const auto& [name, text] : tables.files) write_file(staged.path() / name, text);
  tables.files.clear();  // the report, which is written next, needs as much memory again
  carry_over_read_circuits(sweep.input_copies(), staged.path(), out);
  Json manifest = make_manifest(plan, rank);
  manifest["job"] = with_portable_paths(manifest["job"], out, sweep.input_copies());
  publish_outputs(std::move(manifest), staged.path(), out);
  return tables;
}

}  // namespace circuitsweep
