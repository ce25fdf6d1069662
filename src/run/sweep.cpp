#include "run/sweep.h"

#include <algorithm>
#include <format>
#include <map>
#include <utility>

#include "base/log.h"
#include "cluster/machine.h"
#include "plan/keys.h"
#include "results/stages.h"
#include "run/messages.h"
#include "run/runner.h"
#include "schedule/estimate.h"

namespace circuitsweep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Backlog, trials, scores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RoundLimits, ranks, node_memory, node_ranks)

namespace {

// All ranks must cut the same rounds, so all take the limits of the node with the least memory per rank.
RoundLimits agree_on_limits(const RankContext& rank) {
  const Group& group = rank.group;
  if (rank.card()) return gpu_limits(rank.cards);
  const RoundLimits here{
      .ranks = group.size(), .node_memory = available_memory(), .node_ranks = group.size(Group::Scope::Node)};
  return std::ranges::min(from_every_rank(group, here), {},
                          [](const RoundLimits& node) { return node.node_memory / node.node_ranks; });
}

}  // namespace

Indices<Cell> cells_of(const Plan& plan, Shard shard) {
  std::map<std::string, int> turns;  // by the sample's drawn_key, which no stage changes
  Indices<Cell> cells;
  for (const Index<Cell> cell : plan.cells.indices()) {
    const int turn =
        turns.try_emplace(plan.evaluated_rows(plan.cells[cell]).drawn_key, turns.size()).first->second;
    if (turn % shard.count == shard.index) cells.push_back(cell);
  }
  return cells;
}

Sweep::Sweep(Plan& plan, const RankContext& rank, std::filesystem::path out, InputFiles input_files,
             Shard shard)
    : plan_(plan),
      rank_(rank),
      out_(std::move(out)),
      input_files_(input_files),
      progress_{.plan = fingerprint(plan), .shard = shard, .device = rank.device.kind} {
  on_root(rank.group, [&] { lock_.emplace(out_, shard); });
}

bool Sweep::run(const Indices<Cell>& cells) {
  const bool finished = run_stages(cells);
  progress_.state = finished ? RunState::Finished : RunState::Stopped;
  on_root(rank_.group, [&] { write_progress(out_, progress_); });
  return finished;
}

bool Sweep::run_stages(const Indices<Cell>& cells) {
  while (count_pending(plan_, cells) > 0) {
    if (replan_with_stored_probes()) continue;  // an earlier run or another shard computed them
    if (!run_stage(cells, Stage::Probes)) return false;
    if (!replan_with_stored_probes()) break;  // every probe failed, so their cells stay pending
  }
  return run_stage(cells, Stage::Last);
}

// Returns false if the folder holds no probe that the plan does not know.
bool Sweep::replan_with_stored_probes() {
  ProbeValues values = from_root(rank_.group, [&] { return new_probe_values(plan_, out_); });
  bool changed = false;
  together(rank_.group, [&] { changed = replan(plan_, std::move(values)); });
  return changed;
}

// Also checks the folder's cell records, and starts the stage's progress.
Backlog Sweep::stage_backlog(Indices<Cell> cells, Stage stage) {
  const Results results(plan_, out_);
  check_stored_cells(plan_, results, out_);
  progress_.cells = cells.size();
  progress_.cells_at_start = results.count_stored(cells);
  progress_.units_done = 0;
  std::erase_if(cells,
                [&](Index<Cell> cell) { return plan_.cells[cell].is_pending() != (stage == Stage::Probes); });
  return find_backlog(plan_, results, cells);
}

bool Sweep::run_stage(const Indices<Cell>& cells, Stage stage) {
  const Group& group = rank_.group;
  const Backlog backlog = from_root(group, [&] { return stage_backlog(cells, stage); });
  const RoundLimits limits = agree_on_limits(rank_);
  const Work work = cut_to_fit(plan_, backlog, limits);
  on_root(group, [&] { check_fit(estimate_cost(plan_, work, limits), limits); });
  self_check_.require(plan_, work);
  on_root(group, [&] {
    // The files are copied before the work starts, because a user may edit them while it goes on.
    if (input_files_ == InputFiles::Keep && !input_copies_) input_copies_ = keep_inputs(*plan_.inputs, out_);
    record_cells(plan_, out_);
    write_progress(out_, progress_);
    if (stage == Stage::Probes) {
      log_line(std::format("choosing rows or sizes for {} cells", count_pending(plan_, cells)));
    } else {
      log_line(std::format("{} cell{}, {} of them stored already; ranks: {}, threads a rank: {}",
                           cells.size(), cells.size() == 1 ? "" : "s", progress_.cells_at_start, group.size(),
                           rank_.threads));
    }
  });
  return run_work(plan_, work, rank_, out_, progress_);
}

void Sweep::mark_complete(std::map<std::string, std::size_t> failed_cells) {
  progress_.failed_cells = std::move(failed_cells);
  progress_.state = RunState::Complete;
  write_progress(out_, progress_);
  // Another shard, or a run that retries the failures, may still use the partial sums.
  if (progress_.shard.count == 1 && progress_.failures.empty()) remove_leftovers(out_);
}

Failures Sweep::failures() const {
  Failures all = progress_.failures;
  if (progress_.shard.count == 1) return all;
  for (const Progress& other : read_progress(out_)) {
    if (other.plan == progress_.plan && other.is_finished()) all.insert_range(other.failures);
  }
  return all;
}

}  // namespace circuitsweep
