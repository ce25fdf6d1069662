// Times the engine alone on eap-ig and the ten mib sizes and, with `profile`, shows where the time goes.
//
//   engine_profile MODEL_FOLDER PAIRS.jsonl ROWS cpu|cuda float32|bfloat16 [profile] [node] [INTERVENTION]
//
// The pairs hold token ids, as token_pairs.py writes them. On one core (taskset -c 0), times are processor
// time.

#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <format>
#include <fstream>
#include <map>
#include <print>

#include "base/json.h"
#include "base/text.h"
#include "circuit/select.h"
#include "circuit/size.h"
#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "kernels/cpu_backend.h"
#include "kernels/one_thread.h"

namespace circuitsweep {
namespace {

// Waits for the device first.
double now(at::Device device) {
  if (device.is_cuda()) at::zeros({1}, at::device(device)).cpu();
  // Processor time is steadier than the clock on a busy machine, but says nothing about a GPU.
  if (device.is_cpu() && omp_get_num_procs() == 1) return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct Spent {
  double seconds = 0;
  double flops = 0;
  int calls = 0;
};
using Profile = std::map<std::string, Spent>;

std::string product_name(const kernels::ProductShape& shape) {
  if (shape.accumulate) return "product for the scores";
  if (!shape.transposed && shape.n > 64 * shape.k) return "product for dense sums";
  return std::format("product k={} n={}{}", shape.k, shape.n, shape.transposed ? " T" : "");
}

class ProfilingBackend final : public kernels::Backend {
 public:
  ProfilingBackend(std::unique_ptr<kernels::Backend> inner, at::Device device, bool timed, Profile& profile)
      : inner_(std::move(inner)), device_(device), timed_(timed), profile_(profile) {}

  void run(const kernels::Kernel& kernel, const kernels::Grid& grid) override {
    const std::string name =
        std::visit([](const auto& one) { return c10::demangle(typeid(one).name()); }, kernel);
    record(name.substr(name.rfind(':') + 1), 0, [&] { inner_->run(kernel, grid); });
  }

  void multiply(const kernels::ProductShape& shape, const std::vector<kernels::Product>& products) override {
    const std::string name = product_name(shape);
    record(name, 2.0 * static_cast<double>(shape.m * shape.n * shape.k * std::ssize(products)),
           [&] { inner_->multiply(shape, products); });
  }

 private:
  template <class Work>
  void record(const std::string& name, double flops, Work work) {
    Spent& spent = profile_[name];
    if (timed_) spent.seconds -= now(device_);
    work();
    if (timed_) spent.seconds += now(device_);
    spent.flops += flops;
    ++spent.calls;
  }

  std::unique_ptr<kernels::Backend> inner_;
  at::Device device_;
  bool timed_;
  Profile& profile_;
};

std::vector<Pair> read_pairs(const std::string& path, std::size_t count) {
  std::vector<Pair> pairs;
  std::ifstream file(path);
  for (std::string line; pairs.size() < count && std::getline(file, line);) {
    const Json row = parse_json(line, path);
    pairs.push_back(
        {row.at("clean"), row.at("corrupted"), row.at("correct_idx"), row.at("incorrect_idx"), true});
  }
  return pairs;
}

template <class Work>
void time_stage(const char* name, at::Device device, Profile& profile, Work work) {
  profile.clear();
  const double start = now(device);
  work();
  const double seconds = now(device) - start;
  std::vector<std::pair<std::string, Spent>> entries(profile.begin(), profile.end());
  std::ranges::sort(entries, std::greater{}, [](const auto& entry) { return entry.second.seconds; });
  Spent total;
  for (const auto& [kernel, spent] : entries)
    total = {total.seconds + spent.seconds, total.flops + spent.flops, total.calls + spent.calls};
  std::print("{:<32}{:8.3f} s {:9.0f} GFLOP/s {:7} calls {:7.0f} GFLOP\n", name, seconds,
             total.flops / seconds / 1e9, total.calls, total.flops / 1e9);
  if (total.seconds > 0) std::print("  {:<30}{:8.3f} s\n", "outside the back end", seconds - total.seconds);
  for (const auto& [kernel, spent] : entries) {
    if (spent.seconds < 0.005 * seconds) break;
    std::print("  {:<30}{:8.3f} s {:9.0f} GFLOP/s {:7} calls\n", kernel, spent.seconds,
               spent.flops / spent.seconds / 1e9, spent.calls);
  }
}

void run(const std::vector<std::string>& arguments) {
  const auto given = [&](std::string_view word) { return std::ranges::contains(arguments, word); };
  const DeviceKind kind = given("cuda") ? DeviceKind::Cuda : DeviceKind::Cpu;
  const Checkpoint checkpoint(arguments.at(0));
  const Architecture& model = checkpoint.architecture();
  Weights weights(model, given("bfloat16") ? Precision::BFloat16 : Precision::Float32, {kind});
  const at::Device device = weights.packed().bytes.device();
  Profile profile;
  time_stage("load", device, profile, [&] { weights.load(checkpoint); });

  const int threads = at::get_num_threads();
  const kernels::OneThread serial;
  auto backend = device.is_cuda() ? kernels::cuda_backend(0) : kernels::cpu_backend({.threads = threads});
  engine::Context context(
      weights, std::make_unique<ProfilingBackend>(std::move(backend), device, given("profile"), profile),
      engine::tuning_for(kind));
  const std::vector<Pair> pairs = read_pairs(arguments.at(1), std::stoul(arguments.at(2)));
  const auto each_block = [&](auto use) {
    for (const std::vector<std::size_t>& indices : split_into_blocks(model, kind, pairs)) {
      std::vector<Pair> block;
      block.reserve(indices.size());
      for (const std::size_t index : indices) block.push_back(pairs[index]);
      use(*engine::run_reference(context, block));
    }
  };

  const Graph graph = Graph::of(model);
  std::vector<double> scores(graph.entries());
  time_stage("reference runs", device, profile, [&] { each_block([](const ReferenceRuns&) {}); });
  time_stage("reference runs and eap-ig", device, profile, [&] {
    each_block([&](const ReferenceRuns& reference) {
      const std::vector<std::int64_t> partial =
          engine::attribute(context, reference, {}, pairs.size(), nullptr);
      for (std::size_t i = 0; i < partial.size(); ++i)
        scores[i] += static_cast<double>(partial[i]) * kScoreQuantum;
    });
  });

  const Order order = rank({graph, scores}, given("node") ? Level::Node : Level::Edge, Ranking::Absolute);
  std::vector<Circuit> circuits;
  for (const Size& size : Size::mib())
    circuits.push_back(top(order, size.count(order.members.size(), "mib")));
  Intervention intervention;
  for (const auto& [name, one] : kInterventions) intervention = given(name) ? one : intervention;
  std::vector<double> raw(circuits.size());
  time_stage("reference runs and ten sizes", device, profile, [&] {
    each_block([&](const ReferenceRuns& reference) {
      const std::array metrics{Metric::LogitDiff};
      const auto values = engine::evaluate(context, reference, circuits, intervention, metrics, nullptr);
      for (std::size_t i = 0; i < raw.size(); ++i) {
        for (const double value : values[i][0]) raw[i] += value / static_cast<double>(pairs.size());
      }
    });
  });
  std::print("raw: {::.3f}\n", raw);
}

}  // namespace
}  // namespace circuitsweep

int main(int argc, char** argv) try {
  circuitsweep::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
