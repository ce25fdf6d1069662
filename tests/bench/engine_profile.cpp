// Times the engine alone on eap-ig and the ten mib sizes, and prints one line of JSON for each stage.
//
//   engine_profile MODEL_FOLDER PAIRS.jsonl ROWS [WORD...]
//
// The pairs hold token ids, as token_pairs.py writes them. The words are `cuda`, `bfloat16`, `node`, the name
// of an intervention, `masked` to time masked runs too, `profile` to print where the time goes, and
// FIELD=NUMBER to change a field of Tuning. On one core (taskset -c 0), times are processor time.

#include <ATen/Parallel.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <deque>
#include <format>
#include <fstream>
#include <functional>
#include <map>
#include <print>
#include <ranges>

#include "base/json.h"
#include "base/text.h"
#include "circuit/select.h"
#include "circuit/size.h"
#include "engine/attribution.h"
#include "engine/evaluation.h"
#include "engine/masked_pass.h"
#include "gpu/runtime.h"
#include "kernels/cpu_backend.h"
#include "kernels/one_thread.h"

namespace circuitsweep {
namespace {

// A moment in a device's work, which gives its time in seconds. Taking one does not wait for a GPU.
using Moment = std::function<double()>;

Moment mark_time(at::Device device) {
  if (!device.is_cpu()) return gpu::runtime().mark_time(device.index());
  // Processor time is steadier than the clock on a busy machine.
  const double seconds =
      omp_get_num_procs() == 1
          ? static_cast<double>(std::clock()) / CLOCKS_PER_SEC
          : std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  return [seconds] { return seconds; };
}

double now(at::Device device) { return mark_time(device)(); }

// One call to the back end.
struct Call {
  std::string name;
  double flops;
  Moment start;
  Moment end;
};

std::string product_name(const kernels::ProductShape& shape) {
  if (shape.accumulate) return "product that accumulates";
  if (shape.transposed && shape.n % 16 != 0) return "product with few columns";
  if (shape.k < 512 && shape.k % 64 != 0) return "product with a short sum";
  if (!shape.transposed && shape.n > 64 * shape.k) return "product for dense sums";
  return std::format("product k={} n={}{}", shape.k, shape.n, shape.transposed ? " T" : "");
}

class ProfilingBackend final : public kernels::Backend {
 public:
  ProfilingBackend(std::unique_ptr<kernels::Backend> inner, at::Device device, std::deque<Call>& calls)
      : inner_(std::move(inner)), device_(device), calls_(calls) {}

  void run(const kernels::Kernel& kernel, const kernels::Grid& grid) override {
    const std::string name =
        std::visit([](const auto& one) { return c10::demangle(typeid(one).name()); }, kernel);
    record(name.substr(name.rfind(':') + 1), 0, [&] { inner_->run(kernel, grid); });
  }

  void multiply(const kernels::ProductShape& shape, const std::vector<kernels::Product>& products) override {
    record(product_name(shape), 2.0 * static_cast<double>(shape.m * shape.n * shape.k * std::ssize(products)),
           [&] { inner_->multiply(shape, products); });
  }

 private:
  template <class Work>
  void record(std::string name, double flops, Work work) {
    Moment start = mark_time(device_);
    work();
    calls_.push_back(
        {.name = std::move(name), .flops = flops, .start = std::move(start), .end = mark_time(device_)});
  }

  std::unique_ptr<kernels::Backend> inner_;
  at::Device device_;
  std::deque<Call>& calls_;
};

void print_profile(const std::deque<Call>& calls, double seconds) {
  struct Spent {
    double seconds = 0;
    double flops = 0;
    int calls = 0;
  };
  std::map<std::string, Spent> by_name;
  double outside = seconds;
  for (const Call& call : calls) {
    const double taken = call.end() - call.start();
    Spent& spent = by_name[call.name];
    spent = {.seconds = spent.seconds + taken, .flops = spent.flops + call.flops, .calls = spent.calls + 1};
    outside -= taken;
  }
  by_name["outside the back end"].seconds = outside;
  auto entries = by_name | std::ranges::to<std::vector<std::pair<std::string, Spent>>>();
  std::ranges::sort(entries, std::greater{}, [](const auto& entry) { return entry.second.seconds; });
  for (const auto& [name, spent] : entries) {
    if (spent.seconds < 0.005 * seconds) break;
    std::print("  {:<30}{:8.3f} s {:9.0f} GFLOP/s {:7} calls\n", name, spent.seconds,
               spent.flops / spent.seconds / 1e9, spent.calls);
  }
}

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

engine::Tuning changed_tuning(engine::Tuning tuning, const std::vector<std::string>& words) {
  const auto change = [&]<class Number>(const std::string& name, Number& field) {
    for (const std::string& word : words) {
      if (word.starts_with(name + "=")) field = static_cast<Number>(std::stod(word.substr(name.size() + 1)));
    }
  };
  change("pass_rows", tuning.pass_rows);
  change("pass_bytes", tuning.pass_bytes);
  change("pass_circuits", tuning.pass_circuits);
  change("score_rows", tuning.score_rows);
  change("score_splits", tuning.score_splits);
  change("dense_fraction", tuning.dense_fraction);
  change("mix_slots", tuning.mix_slots);
  return tuning;
}

void run(const std::vector<std::string>& arguments) {
  const auto given = [&](std::string_view word) { return std::ranges::contains(arguments, word); };
  const DeviceKind kind = given("cuda") ? DeviceKind::Cuda : DeviceKind::Cpu;
  const Checkpoint checkpoint(arguments.at(0));
  const Architecture& model = checkpoint.architecture();
  Weights weights(model, given("bfloat16") ? Precision::BFloat16 : Precision::Float32, {kind});
  const at::Device device = weights.packed().bytes.device();
  const double start = now(device);
  weights.load(checkpoint);
  std::println("{}", Json{{"stage", "load"}, {"seconds", now(device) - start}}.dump());

  const int threads = at::get_num_threads();
  const kernels::OneThread serial;
  std::deque<Call> calls;
  auto backend = device.is_cpu() ? kernels::cpu_backend({.threads = threads}) : gpu::runtime().backend(0);
  if (given("profile")) backend = std::make_unique<ProfilingBackend>(std::move(backend), device, calls);
  engine::Context context(weights, std::move(backend),
                          changed_tuning(engine::tuning_for(kind, model), arguments));
  const std::vector<Pair> pairs = read_pairs(arguments.at(1), std::stoul(arguments.at(2)));

  // Every stage makes the reference runs anew.
  const auto time_stage = [&](const char* name, auto use_block) {
    calls.clear();
    context.product_flops = 0;
    const double began = now(device);
    for (const std::vector<std::size_t>& indices : split_into_blocks(model, kind, pairs)) {
      const auto block = indices | std::views::transform([&](std::size_t index) { return pairs[index]; });
      use_block(*engine::run_reference(context, block | std::ranges::to<std::vector>()));
    }
    const double seconds = now(device) - began;
    std::println("{}", Json{{"stage", name}, {"seconds", seconds}, {"flops", context.product_flops}}.dump());
    if (given("profile")) print_profile(calls, seconds);
  };

  time_stage("reference", [](const ReferenceRuns&) {});
  const Graph graph = Graph::of(model);
  std::vector<double> scores(graph.entries());
  time_stage("discover", [&](const ReferenceRuns& reference) {
    const std::vector<std::int64_t> partial =
        engine::attribute(context, reference, {}, pairs.size(), nullptr);
    for (std::size_t i = 0; i < partial.size(); ++i)
      scores[i] += static_cast<double>(partial[i]) * kScoreQuantum;
  });

  const Order order = rank({graph, scores}, given("node") ? Level::Node : Level::Edge, Ranking::Absolute);
  std::vector<Circuit> circuits;
  for (const Size& size : Size::mib())
    circuits.push_back(top(order, size.count(order.members.size(), "mib")));
  Intervention intervention;
  for (const auto& [name, one] : kInterventions) intervention = given(name) ? one : intervention;
  std::vector<double> raw(circuits.size());
  time_stage("evaluate", [&](const ReferenceRuns& reference) {
    const std::array metrics{Metric::LogitDiff};
    const auto values = engine::evaluate(context, reference, circuits, intervention, metrics, nullptr);
    for (std::size_t i = 0; i < raw.size(); ++i) {
      for (const double value : values[i][0]) raw[i] += value / static_cast<double>(pairs.size());
    }
  });
  for (const std::size_t count : {order.members.size(), order.members.size() / 64}) {
    if (!given("masked") || given("node")) break;
    Mask mask{.edges = {std::from_range, order.members | std::views::take(count)},
              .weights = std::vector(count, 0.9F)};
    std::ranges::sort(mask.edges);
    time_stage(std::format("masked, {} edges", count).c_str(), [&](const ReferenceRuns& reference) {
      engine::run_masked(context, reference, mask, Metric::LogitDiff);
    });
  }
  std::println("{}", Json{{"stage", "result"}, {"raw", raw}}.dump());
}

}  // namespace
}  // namespace circuitsweep

int main(int argc, char** argv) try {
  circuitsweep::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
