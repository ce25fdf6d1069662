#include "cluster/gpu_request.h"

#include <algorithm>
#include <format>

#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

// One CPU drives the GPU. The others load the weights, write the results and serve NCCL.
constexpr int kCpusPerRank = 4;

int divide_up(int total, int parts) { return (total + parts - 1) / parts; }

Words evenly_on_nodes(int per_node) {
  return {std::format("--gpus-per-node={}", per_node), std::format("--ntasks-per-node={}", per_node)};
}

// For a job that says `device: cuda`, and was submitted without an option for GPUs.
Words gpus_for_tasks(const SbatchOptions& sbatch, const GpuRequest& request) {
  if (request.tasks_per_node > 0) return {std::format("--gpus-per-node={}", request.tasks_per_node)};
  // Given the tasks and this option, Slurm works out the GPUs.
  if (sbatch.has("ntasks-per-gpu")) return request.tasks > 0 ? Words{} : Words{"--gpus-per-node=1"};
  if (request.tasks == 0) return evenly_on_nodes(1);
  if (request.nodes > 0 && request.tasks % request.nodes == 0)
    return evenly_on_nodes(request.tasks / request.nodes);
  return {"--gpus-per-task=1"};
}

// Slurm may spread the GPUs of --gpus unevenly over the nodes, and the tasks must follow them.
Words tasks_for_total(const SbatchOptions& sbatch, const GpuRequest& request) {
  if (request.tasks > 0 ? request.tasks != request.gpus : request.tasks_per_node > 0) return {};
  const std::string gpus = sbatch.value("gpus");
  if (gpus.contains(',')) return request.tasks_per_node > 0 ? Words{} : Words{"--ntasks-per-gpu=1"};
  // Unlike --ntasks-per-gpu, this goes with a range of nodes and with --tres-per-task. It must repeat the
  // type.
  Words words{std::format("--gpus-per-task={}1", gpus.substr(0, gpus.rfind(':') + 1))};
  if (request.tasks == 0) words.push_back(std::format("--ntasks={}", request.gpus));
  return words;
}

}  // namespace

GpuRequest::GpuRequest(const SbatchOptions& sbatch, int ranks)
    : nodes(sbatch.number("nodes")),
      tasks_per_node(sbatch.number("ntasks-per-node")),
      tasks(std::max(ranks, sbatch.number("ntasks"))),
      gpus_per_task(std::max(sbatch.count("gpus-per-task"), sbatch.count("tres-per-task", "gpu"))),
      gpus_per_node(
          std::max({sbatch.count("gpus-per-node"), sbatch.count("gres", "gpu"),
                    sbatch.count("gpus-per-socket") * std::max(sbatch.number("sockets-per-node"), 1)})),
      gpus(sbatch.count("gpus")) {
  if (tasks == 0) tasks = nodes * tasks_per_node;
  if (gpus == 0) gpus = nodes * gpus_per_node;
}

int GpuRequest::likely_ranks() const {
  return tasks > 0 ? tasks : std::max({gpus, gpus_per_node, tasks_per_node, nodes, 1});
}

void check_gpu_for_each_rank(const GpuRequest& request) {
  const auto check = [](int ranks, int gpus, std::string_view where) {
    if (gpus == 0 || ranks <= gpus) return;
    throw InputError(std::format("{} ranks{} are asked for, but only {} GPU{}; each rank needs its own",
                                 ranks, where, gpus, gpus == 1 ? "" : "s"));
  };
  check(request.tasks, request.gpus, "");
  if (request.tasks == 0) check(request.tasks_per_node, request.gpus_per_node, " a node");
}

Words placement_options(const SbatchOptions& sbatch, const GpuRequest& request) {
  if (!request.has_gpus()) return gpus_for_tasks(sbatch, request);
  if (request.gpus_per_task > 0 || sbatch.has("ntasks-per-gpu")) return {};
  if (request.gpus_per_node == 0) return tasks_for_total(sbatch, request);
  if (request.tasks_per_node > 0) return {};
  // Given only the number of tasks, Slurm may put more of them on a node than it has GPUs.
  int per_node = request.gpus_per_node;
  if (request.tasks > 0)
    per_node =
        request.nodes > 0 ? divide_up(request.tasks, request.nodes) : std::min(request.tasks, per_node);
  return {std::format("--ntasks-per-node={}", per_node)};
}

std::vector<Words> resource_choices(const SbatchOptions& sbatch, std::uint64_t rank_bytes) {
  if (sbatch.has("exclusive") && sbatch.value("exclusive").empty())
    return {Words{}};  // The job has whole nodes.
  const int given_cpus = std::max(
      {sbatch.number("cpus-per-task"), sbatch.number("cpus-per-gpu"), sbatch.count("tres-per-task", "cpu")});
  const bool has_memory = sbatch.has("mem") || sbatch.has("mem-per-cpu") || sbatch.has("mem-per-gpu");
  // --mem would need the number of ranks on a node, which Slurm may be left to choose.
  const auto memory = [&](int cpus) {
    return std::format("--mem-per-cpu={}M", divide_up(static_cast<int>(rank_bytes >> 20), cpus));
  };
  const std::string cpus = std::format("--cpus-per-task={}", kCpusPerRank);
  std::vector<Words> choices;
  if (given_cpus == 0 && !has_memory) choices.push_back({cpus, memory(kCpusPerRank)});
  if (!has_memory) choices.push_back({memory(std::max(given_cpus, 1))});
  if (given_cpus == 0) choices.push_back({cpus});
  choices.emplace_back();
  return choices;
}

}  // namespace circuitsweep
