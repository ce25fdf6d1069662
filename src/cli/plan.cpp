#include <algorithm>
#include <format>
#include <print>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/row_notes.h"
#include "cluster/machine.h"
#include "results/stages.h"
#include "run/messages.h"
#include "run/prepare.h"
#include "run/sweep.h"
#include "schedule/estimate.h"
#include "tables/arrays.h"
#include "tables/display.h"

namespace circuitsweep {
namespace {

constexpr double kFlopsPerGpu = 25e12;       // half an H100's nominal rate in float32
constexpr double kStartSeconds = 0.3;        // to load the libraries, and to write small outputs
constexpr double kLoadBytesPerSecond = 5e8;  // of weights, which are hashed and then packed

double start_seconds(const Plan& plan) {
  double bytes = 0;
  for (int model = 0; model < std::ssize(plan.inputs->models); ++model)
    bytes += static_cast<double>(weight_bytes(plan, model));
  return kStartSeconds + bytes / kLoadBytesPerSecond;
}

std::uint64_t output_bytes(const Plan& plan) {
  constexpr std::size_t kTextPerCell = 750;     // sweep.csv, and the labels in results.h5
  constexpr std::size_t kTextPerMapCell = 400;  // maps.csv, its record and its part of the report
  constexpr std::size_t kTextPerSummary = 400;  // summary.csv and the studies
  std::uint64_t bytes = plan.circuit_cells().size() / plan.job().seeds.size() * kTextPerSummary;
  constexpr std::size_t kBytesPerValue = 2 * sizeof(double);  // each is in the store and in results.h5
  for (const Cell& cell : plan.cells)
    bytes += (cell.grid ? kTextPerMapCell : kTextPerCell) +
             kBytesPerValue * plan.evaluated_rows(cell).pairs.size();
  std::size_t json = 0;
  for (const ScoreSource& source : plan.scores) {
    if (!source.is_stored()) continue;
    bytes += kBytesPerValue * source.entries();
    json += graph_json_bytes(source.graph, source.level());
  }
  return bytes + std::min(json, kCircuitFolderBytes);
}

std::string cache_advice(const Inputs& inputs, const CostEstimate& cost, double rank_flops) {
  const Job& job = inputs.job;
  if (job.cache && !inputs.uses_cache()) return kCacheUnusedOnGpu;
  if (cost.references == 0) return job.cache ? job.cache->path.string() : "off";
  const double break_even = static_cast<double>(cost.references) / (cost.reference_flops / rank_flops);
  const std::string size = format_bytes(cost.references);
  std::string text = job.cache ? std::format("{} in {}", size, job.cache->path.string())
                               : std::format("off; it would hold {}", size);
  if (job.cache && cost.references > job.cache->limit) {
    return text +
           std::format("; its limit of {} holds {:.0f}% of that", format_bytes(job.cache->limit),
                       100 * static_cast<double>(job.cache->limit) / static_cast<double>(cost.references));
  }
  return text + std::format(
                    "; it pays where a rank reads it at over {}/s, and then saves a later job like this at "
                    "most {:.0f}% of its time",
                    format_bytes(static_cast<std::uint64_t>(break_even)),
                    100 * cost.reference_flops / cost.flops);
}

std::string room_left(const CostEstimate& cost, const RoundLimits& limits) {
  if (limits.on_gpu())
    return std::format("on a GPU with {} available to each rank", format_bytes(limits.node_memory));
  return std::format(
      "{} for {} on this node, which has {} available", format_bytes(cost.node_memory(limits.ranks)),
      limits.ranks == 1 ? "1 rank" : std::format("{} ranks", limits.ranks), format_bytes(limits.node_memory));
}

void print_plan(const Plan& plan, const DeviceChoice& device, const RunOptions& options, int cores) {
  const Results results(plan, options.folder());
  check_stored_cells(plan, results, options.folder());
  const Indices<Cell> cells = cells_of(plan, {.index = options.shard, .count = options.shards});
  const std::size_t done = results.count_stored(cells);

  const int ranks = std::max(options.ranks, 1);
  const bool on_gpu = plan.inputs->device == DeviceKind::Cuda;
  const RoundLimits limits =
      on_gpu ? gpu_limits(device.cards)
             : RoundLimits{.ranks = ranks, .node_memory = available_memory(), .node_ranks = ranks};
  const CostEstimate cost =
      estimate_cost(plan, cut_to_fit(plan, find_backlog(plan, results, cells, Stages::All), limits), limits);
  const int workers = on_gpu ? (ranks + limits.gpu_ranks - 1) / limits.gpu_ranks : cores;
  const double flops_each = on_gpu ? kFlopsPerGpu : core_flops();
  const double seconds = start_seconds(plan) + cost.flops / flops_each / workers;
  std::vector<Fields> lines{
      {"cells", std::format("{}: {} done, {} left, in {} units of work", cells.size(), done,
                            cells.size() - done, cost.units)},
      {"memory",
       std::format("{} a rank at the peak, of which {} are weights{}", format_bytes(cost.node_memory(1)),
                   format_bytes(cost.weights), on_gpu ? "" : " that a node's ranks share")},
      {"", room_left(cost, limits)},
      {"cache", cache_advice(*plan.inputs, cost, flops_each * workers / ranks)},
      {"output", std::format("about {} in {}", format_bytes(output_bytes(plan)), options.folder().string())},
      {"time", std::format("about {} on {} {}{}, at {:.0f} GFLOP/s each", format_duration(seconds), workers,
                           on_gpu ? "GPU" : "core", workers == 1 ? "" : "s", flops_each / 1e9)}};
  if (!device.note.empty()) lines.insert(lines.begin() + 1, {"device", device.note});
  if (cost.exact_runs > 0) {
    lines.push_back(
        {"exact",
         std::format("{:.0f}% of that time: {} patched runs, one for each discovery row and each member",
                     100 * cost.exact_flops / cost.flops, cost.exact_runs)});
  }
  if (cost.map_flops > 0) {
    const auto map_cells =
        std::ranges::count_if(cells, [&](Index<Cell> cell) { return plan.cells[cell].grid.has_value(); });
    lines.push_back({"maps", std::format("{:.0f}% of that time: {} of the cells",
                                         100 * cost.map_flops / cost.flops, map_cells)});
  }
  if (cost.trainings > 0) {
    lines.push_back({"training", std::format("{:.0f}% of that time: {} training{}",
                                             100 * cost.training_flops / cost.flops, cost.trainings,
                                             cost.trainings == 1 ? "" : "s")});
  }
  if (const std::size_t pending = count_pending(plan, cells); pending > 0) {
    lines.push_back(
        {"stages",
         std::format("the rows or sizes of {} cells depend on results, so their cost is a guess", pending)});
  }
  for (const ModelFiles& model : plan.inputs->models) {
    if (model.hash.empty())
      lines.push_back({"fetch", std::format("the weights of {} are not here yet", model.input.name)});
  }
  std::print("{}", aligned(lines));
  check_fit(cost, limits);
}

}  // namespace

int plan_command(const Group& group, const RunOptions& options) {
  PlacedPlan placed = prepare_on_device(
      group, options.job.file, [&] { return read_job(options.job.file, options.job.overrides); },
      {.out = options.folder(), .planned_ranks = std::max(options.ranks, 1)});
  Plan& plan = placed.plan;
  const int cores = rank_cores(group).threads;
  on_root(group, [&] {
    note_rows(plan);
    settle(plan, options.folder());
    print_plan(plan, placed.device, options, cores);
  });
  return 0;
}

}  // namespace circuitsweep
