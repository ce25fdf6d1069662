#include "run/sweep.h"

#include <algorithm>
#include <format>
#include <map>
#include <utility>

#include "base/log.h"
#include "cluster/machine.h"
#include "results/stages.h"
#include "run/prepare.h"
#include "run/runner.h"
#include "schedule/estimate.h"

namespace circuitsweep {
namespace {

// Those of the node with the least memory for each of its ranks, so that all cut the same rounds.
RoundLimits agree_on_limits(const RankContext& rank) {
  const Group& group = rank.group;
  if (!rank.gpus.empty()) return gpu_limits(group.size(), std::ranges::min(rank.gpus, {}, &Gpu::memory));
  std::vector<RoundLimits> nodes;
  for (const std::string& text :
       group.all_gather(Json{available_memory(), group.size(Group::Scope::Node)}.dump())) {
    const Json node = Json::parse(text);
    nodes.push_back({group.size(), node[0], node[1]});
  }
  return std::ranges::min(nodes, {},
                          [](const RoundLimits& node) { return node.node_memory / node.node_ranks; });
}

}  // namespace

std::vector<bool> cells_of(const Plan& plan, Shard shard) {
  std::map<std::string, int> turns;  // by the evaluated sample's key
  std::vector<bool> own;
  for (const Cell& cell : plan.cells) {
    const std::string& key = plan.samples[plan.baselines[cell.baseline].sample].drawn_key;
    own.push_back(turns.try_emplace(key, turns.size()).first->second % shard.count == shard.index);
  }
  return own;
}

Sweep::Sweep(Plan& plan, const RankContext& rank, std::filesystem::path out, Shard shard)
    : plan_(plan), rank_(rank), out_(std::move(out)), progress_{.plan = plan.fingerprint(), .shard = shard} {
  together(rank.group, [&] {
    if (rank.group.is_root()) lock_.emplace(out_, shard.count > 1);
  });
}

bool Sweep::run(const std::vector<bool>& wanted) {
  const bool complete = resolve(wanted) && run_stage(wanted, true);
  progress_.state = complete ? "finished" : "stopped";
  together(rank_.group, [&] {
    if (rank_.group.is_root()) write_progress(out_, progress_);
  });
  return complete;
}

// Computes what the pending cells wait for, until none is left or a stage brings nothing but failures.
bool Sweep::resolve(const std::vector<bool>& wanted) {
  for (bool just_ran = false; std::ranges::count(pending_cells(plan_, wanted), true) > 0;) {
    auto found = from_root(rank_.group, [&] { return new_findings(plan_, out_); }).get<Findings>();
    const bool advanced = !found.empty();
    together(rank_.group, [&] { replan(plan_, std::move(found)); });
    if (!advanced && just_ran) break;
    just_ran = !advanced;
    if (just_ran && !run_stage(wanted, false)) return false;
  }
  return true;
}

// The last stage is for the cells that are not pending, and each earlier one for those that are.
Backlog Sweep::stage_backlog(const std::vector<bool>& wanted, bool last) {
  const Results results(plan_, out_);
  check_stored_cells(plan_, results, out_);
  std::vector<bool> staged(wanted.size());
  progress_.cells = progress_.cells_at_start = progress_.units_done = 0;
  for (std::size_t cell = 0; cell < wanted.size(); ++cell) {
    progress_.cells += wanted[cell] ? 1 : 0;
    progress_.cells_at_start += wanted[cell] && results.has_cell(plan_.cells[cell]) ? 1 : 0;
    staged[cell] = wanted[cell] && plan_.cells[cell].is_pending() != last;
  }
  return find_backlog(plan_, results, staged);
}

bool Sweep::run_stage(const std::vector<bool>& wanted, bool last) {
  const Group& group = rank_.group;
  const Json left = from_root(group, [&] {
    const Backlog backlog = stage_backlog(wanted, last);
    return Json::array({backlog.trials, backlog.scores});
  });
  const RoundLimits limits = agree_on_limits(rank_);
  const Work work(plan_, {left[0], left[1]}, limits);
  together(group, [&] {
    if (!group.is_root()) return;
    check_fit(estimate_demand(plan_, work, limits), limits);
    claim_cells(plan_, out_);
    write_progress(out_, progress_);
    log_line(last ? std::format("{} cell{}, {} of them stored already; ranks: {}, threads a rank: {}",
                                progress_.cells, progress_.cells == 1 ? "" : "s", progress_.cells_at_start,
                                group.size(), rank_.threads)
                  : std::format("choosing rows or sizes for {} cells",
                                std::ranges::count(pending_cells(plan_, wanted), true)));
  });

  return run_work(plan_, work, rank_, out_, progress_);
}

Failures Sweep::failures() const {
  Failures all = progress_.failures;
  if (progress_.shard.count == 1) return all;
  for (const Progress& other : read_progress(out_)) {
    if (other.plan == progress_.plan && other.is_finished())
      all.insert(other.failures.begin(), other.failures.end());
  }
  return all;
}

}  // namespace circuitsweep
