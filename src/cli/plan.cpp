
#include <algorithm>
#include <format>
#include <print>

#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/checkpoint.h"
#include "cli/commands.h"
#include "cluster/machine.h"
#include "results/stages.h"
#include "run/prepare.h"
#include "run/sweep.h"
#include "schedule/estimate.h"
#include "tables/arrays.h"
#include "tables/display.h"

// The commands that look at a job without running it: plan, fetch and tokens.
namespace circuitsweep {
namespace {

constexpr double kFlopsPerCore = 150e9;  // the engine's rate in float32 on an AVX-512 core
constexpr double kFlopsPerGpu = 25e12;   // half an H100's nominal rate in float32

std::uint64_t output_bytes(const Plan& plan) {
  constexpr std::size_t kTextPerCell = 750;     // sweep.csv, and the labels in results.h5
  constexpr std::size_t kTextPerSummary = 400;  // summary.csv and the studies
  std::uint64_t bytes = plan.cells.size() / plan.job().seeds.size() * kTextPerSummary;
  for (const Cell& cell : plan.cells) {  // values are in the store and in results.h5
    bytes +=
        kTextPerCell + 2 * sizeof(double) * plan.samples[plan.baselines[cell.baseline].sample].pairs.size();
  }
  std::size_t json = 0;
  for (int source = 0; source < plan.scores.size(); ++source) {
    if (!plan.scores[source].discovered()) continue;
    bytes += 2 * sizeof(double) * plan.scores[source].graph.entries();
    json += graph_json_bytes(plan.scores[source].graph);
  }
  return bytes + std::min(json, kCircuitFolderBytes);
}

std::string cache_advice(const Job& job, const Demand& demand, double rank_flops) {
  if (demand.references == 0) return job.cache ? job.cache->path.string() : "off";
  const double break_even = static_cast<double>(demand.references) / (demand.reference_flops / rank_flops);
  const std::string size = format_bytes(demand.references);
  std::string text = job.cache ? std::format("{} in {}", size, job.cache->path.string())
                               : std::format("off; it would hold {}", size);
  if (job.cache && demand.references > job.cache->limit) {
    return text + std::format("; that is over its limit of {}, so it will hardly pay",
                              format_bytes(job.cache->limit));
  }
  return text + std::format(
                    "; it pays where a rank reads it at over {}/s, and then saves a later job like this at "
                    "most {:.0f}% of its time",
                    format_bytes(static_cast<std::uint64_t>(break_even)),
                    100 * demand.reference_flops / demand.flops);
}

// A login node often has no GPU to ask.
Gpu planned_gpu() {
  const std::vector<Gpu> gpus = visible_gpus();
  return gpus.empty() ? Gpu{.memory = 80'000'000'000} : gpus.front();
}

std::string room_left(const Demand& demand, const RoundLimits& limits) {
  if (limits.on_gpu) return std::format("on a GPU with {} available", format_bytes(limits.node_memory));
  return std::format(
      "{} for {} on this node, which has {} available", format_bytes(demand.node_memory(limits.ranks)),
      limits.ranks == 1 ? "1 rank" : std::format("{} ranks", limits.ranks), format_bytes(limits.node_memory));
}

void print_plan(const Plan& plan, const RunOptions& options, int cores) {
  const Results results(plan, options.folder());
  check_stored_cells(plan, results, options.folder());
  const std::vector<bool> wanted = cells_of(plan, {options.shard, options.shards});
  std::size_t done = 0;
  for (std::size_t cell = 0; cell < wanted.size(); ++cell)
    done += wanted[cell] && results.has_cell(plan.cells[cell]) ? 1 : 0;
  const auto cells = static_cast<std::size_t>(std::ranges::count(wanted, true));

  const int ranks = std::max(options.ranks, 1);
  const bool on_gpu = plan.inputs->device == DeviceKind::Cuda;
  const RoundLimits limits =
      on_gpu ? gpu_limits(ranks, planned_gpu()) : RoundLimits{ranks, available_memory(), ranks};
  const Demand demand = estimate_demand(
      plan, Work(plan, find_backlog(plan, results, wanted, Horizon::Forecast), limits), limits);
  const int workers = on_gpu ? ranks : cores;
  const double flops_each = on_gpu ? kFlopsPerGpu : kFlopsPerCore;
  std::vector<Fields> lines{
      {"cells",
       std::format("{}: {} done, {} left, in {} units of work", cells, done, cells - done, demand.units)},
      {"memory",
       std::format("{} a rank at the peak, of which {} are weights{}", format_bytes(demand.node_memory(1)),
                   format_bytes(demand.weights), on_gpu ? "" : " that a node's ranks share")},
      {"", room_left(demand, limits)},
      {"cache", cache_advice(plan.job(), demand, flops_each * workers / ranks)},
      {"output", std::format("about {} in {}", format_bytes(output_bytes(plan)), options.folder().string())},
      {"time", std::format("about {} on {} {}{}, at {:.0f} GFLOP/s each",
                           format_duration(demand.flops / flops_each / workers), workers,
                           on_gpu ? "GPU" : "core", workers == 1 ? "" : "s", flops_each / 1e9)}};
  if (demand.exact_runs > 0) {
    lines.push_back(
        {"exact",
         std::format(
             "{:.0f}% of that time: {} patched runs, one for each discovery row and each edge or node",
             100 * demand.exact_flops / demand.flops, demand.exact_runs)});
  }
  if (const auto pending = std::ranges::count(pending_cells(plan, wanted), true); pending > 0) {
    lines.push_back(
        {"stages",
         std::format("the rows or sizes of {} cells depend on results, so their cost is a guess", pending)});
  }
  for (const ModelFiles& model : plan.inputs->models) {
    if (model.hash.empty())
      lines.push_back({"fetch", std::format("the weights of {} are not here yet", model.input.name)});
  }
  std::print("{}", aligned(lines));
  check_fit(demand, limits);
}

std::string token_list(Encoder& encoder, const std::vector<Token>& tokens) {
  std::string text;
  for (const Token token : tokens) {
    const std::string piece = encoder.token_text(token);
    text += std::format("{}{} ", token, piece.empty() ? "" : ":" + quote(piece));
  }
  return text;
}

std::vector<Fields> pair_lines(Encoder& encoder, const Pair& pair) {
  std::vector<Fields> lines{{"", "clean", token_list(encoder, pair.clean)},
                            {"", "corrupted", token_list(encoder, pair.corrupted)},
                            {"", "correct", token_list(encoder, pair.correct)},
                            {"", "incorrect", token_list(encoder, pair.incorrect)}};
  if (!pair.group.empty()) lines.push_back({"", "group", quote(pair.group)});
  std::string positions;
  for (const auto& [name, index] : pair.positions)
    positions += std::format("{}={} ", name, index - (pair.has_bos ? 1 : 0));
  if (!positions.empty()) lines.push_back({"", "positions", positions});
  return lines;
}

}  // namespace

int plan_command(const Group& group, const RunOptions& options) {
  Plan plan = prepare(
      group, options.job.file, [&] { return read_job(options.job.file, options.job.overrides); },
      MissingWeights::Leave);
  const int cores = rank_cores(group).threads;
  together(group, [&] {
    if (!group.is_root()) return;
    settle(plan, options.folder());
    print_plan(plan, options, cores);
  });
  return 0;
}

int fetch_command(const JobOptions& options) {
  for (const ModelEntry& model : read_job(options.file, options.overrides).models) {
    const ModelLocation location = locate(model, options.file);
    fetch_weights(location);
    const Checkpoint checked(location.folder);
    std::print("{}", aligned({{model.name, location.folder.string()}}));
  }
  return 0;
}

int tokens_command(const JobOptions& options, std::size_t rows) {
  const Inputs inputs = read_inputs(read_job(options.file, options.overrides), options.file);
  for (const auto& [at, dataset] : inputs.encoded) {
    Encoder encoder(inputs.models[at.first].input);
    for (std::size_t row = 0; row < std::min(rows, dataset.pairs.size()); ++row) {
      const std::string origin = row_origin(inputs.datasets[at.second], row);
      std::print("{}", aligned({{inputs.job.models[at.first].name, dataset.name, origin}}));
      std::print("{}", dataset.pairs[row] ? aligned(pair_lines(encoder, *dataset.pairs[row]))
                                          : "  dropped as misaligned\n");
    }
  }
  return 0;
}

}  // namespace circuitsweep
