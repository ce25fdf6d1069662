// How busy the real plan, rounds and scheduler keep many ranks, in simulated time (docs/reliability.md).
//
// usage: scheduler_simulation measure JOB [KEY=VALUE]... > TIMES    runs the job's units on one thread
//        scheduler_simulation TIMES RANKS JOB [KEY=VALUE]...        replays those times on RANKS ranks

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <format>
#include <functional>
#include <print>
#include <queue>
#include <utility>

#include "base/files.h"
#include "base/random.h"
#include "cluster/scheduler.h"
#include "plan/match.h"
#include "run/compute.h"
#include "run/prepare.h"
#include "schedule/estimate.h"

namespace circuitsweep {
namespace {

// The cluster. These are assumptions, not measurements.
constexpr int kNodeRanks = 64;
constexpr std::uint64_t kNodeMemory = 256'000'000'000;
constexpr double kRequestSeconds = 0.004;   // both ends of a request sleep for up to 2 ms
constexpr double kExchangeSeconds = 0.020;  // a collective's latency, its barrier included
constexpr double kBytesPerSecond = 1e9;     // of a broadcast; a sum over ranks moves twice its size

// Seconds for each planned floating-point operation, by kind of unit.
using Rates = std::map<std::string, std::vector<double>>;
const std::string kReference = "reference";

std::string kind_of(const Plan& plan, const Work& work, Sum sum) {
  return std::string(match(
      sum, [](Index<ScoreSource>) { return std::string_view("attribution"); },
      [](Index<MeanSource>) { return std::string_view("means"); },
      [&](Index<Batch> batch) {
        return name_in(kInterventions, plan.conditions[work.batch(batch).condition].intervention);
      }));
}

Work all_work(const Plan& plan, const RoundLimits& limits) {
  const Results none(plan, "/dev/null");
  return Work(plan, find_backlog(plan, none, {std::from_range, plan.cells.indices()}), limits);
}

// Measures this process's CPU time, so that other programs do not count.
double seconds_of(const std::function<void()>& action) {
  const std::clock_t start = std::clock();
  action();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

Rates measure(const Plan& plan, const Group& group) {
  const RankContext rank{group};
  Worker worker(plan, rank, held_reference_bytes(plan.job()));
  const Work work = all_work(plan, {});
  Rates rates;
  for (const Round& round : work.rounds()) {
    worker.hold_models(round.models);
    RoundComputer computer(plan, work, worker);
    for (const Sum sum : round.sums) {
      for (const Unit& unit : work.units(sum)) {
        const std::int64_t before = worker.counts().computed;
        const double reference = seconds_of([&] { worker.reference(unit.block); });
        if (worker.counts().computed > before)
          rates[kReference].push_back(reference / plan.blocks[unit.block].cost.reference_flops);
        const double seconds = seconds_of([&] { computer.compute(unit).add_to(computer.table(sum)); });
        rates[kind_of(plan, work, sum)].push_back(seconds / unit.flops);
      }
    }
  }
  return rates;
}

class Simulation {
 public:
  Simulation(const Plan& plan, Rates rates, int ranks)
      : plan_(plan),
        work_(all_work(
            plan, {.ranks = ranks, .node_memory = kNodeMemory, .node_ranks = std::min(ranks, kNodeRanks)})),
        rates_(std::move(rates)),
        scheduler_(ranks),
        held_(ranks) {}

  void run() {
    std::set<int> models;
    for (std::size_t round = 0; round < work_.rounds().size(); ++round) {
      for (const int model : work_.rounds()[round].models) {
        if (!models.contains(model))
          loading_ += static_cast<double>(weight_bytes(plan_, model)) / kBytesPerSecond;
      }
      models = work_.rounds()[round].models;
      std::ranges::fill(held_, Held());
      std::array<std::vector<Unit>, 2> phases;
      for (const Unit& unit : work_.new_units(round))
        phases[std::holds_alternative<Index<Batch>>(unit.sum) ? 1 : 0].push_back(unit);
      for (const Unit& unit : phases[1]) kept_.insert(unit.block);
      run_phase(phases[0]);
      kept_.clear();
      run_phase(phases[1]);
      exchange(work_.rounds()[round]);
    }
  }

  void report() const {
    const auto ranks = static_cast<double>(held_.size());
    const double wall = phases_ + exchanging_ + loading_;
    const auto percent = [&](double seconds) { return std::format("{:.1f}%", 100 * seconds / wall); };
    std::print("{} cells on {} simulated ranks: {:.1f} units a rank in {} rounds, {:.0f} s\n",
               plan_.cells.size(), ranks, static_cast<double>(units_) / ranks, work_.rounds().size(), wall);
    std::print("  busy {}, of which {} repeats reference runs\n", percent(busy_ / ranks),
               percent(repeated_ / ranks));
    std::print("  idle {} at barriers, {} in sums, {} loading weights\n", percent(phases_ - busy_ / ranks),
               percent(exchanging_), percent(loading_));
  }

 private:
  struct Held {
    Indices<Block> blocks;  // whose reference runs the rank holds, the most recent first
    std::optional<Index<Block>> last;
    std::optional<Index<MeanSource>> local_means;
  };

  void run_phase(const std::vector<Unit>& units) {
    std::vector<WorkItem> items(units.size());
    std::ranges::transform(units, items.begin(), [&](const Unit& unit) { return work_.item(unit); });
    scheduler_.start_phase(items);
    using Event = std::pair<double, int>;  // when a rank next asks for work
    std::priority_queue<Event, std::vector<Event>, std::greater<>> asking;
    for (int rank = 0; rank < std::ssize(held_); ++rank) asking.emplace(0, rank);
    double now = 0;
    while (!asking.empty()) {
      const int rank = asking.top().second;
      now = asking.top().first + kRequestSeconds;
      asking.pop();
      const std::optional<std::size_t> item = scheduler_.next(rank);
      if (!item) continue;
      const double seconds = run_unit(units[*item], held_[rank]);
      busy_ += seconds;
      asking.emplace(now + seconds, rank);
    }
    phases_ += now;
    units_ += units.size();
  }

  double run_unit(const Unit& unit, Held& held) {
    double seconds = 0;
    if (const auto means = work_.local_means(unit.sum);
        means && std::exchange(held.local_means, means) != means) {
      for (const Unit& part : work_.units(*means)) seconds += run_unit(part, held);
    }
    const Index<Block> block = unit.block;
    const BlockCost& cost = plan_.blocks[block].cost;
    const double reference = std::erase(held.blocks, block) > 0 ? 0 : draw(kReference) * cost.reference_flops;
    if (!computed_.insert(block).second) repeated_ += reference;
    // Like a Worker, the rank drops the block that it leaves, unless a later phase needs that block.
    if (!held.blocks.empty() && !kept_.contains(held.blocks.front()) && held.last == held.blocks.front())
      held.blocks.erase(held.blocks.begin());
    held.last = block;
    held.blocks.insert(held.blocks.begin(), block);
    const std::size_t room = held_reference_bytes(plan_.job()) / cost.reference_bytes;
    held.blocks.resize(std::clamp<std::size_t>(room, 1, held.blocks.size()));
    return seconds + reference + draw(kind_of(plan_, work_, unit.sum)) * unit.flops;
  }

  void exchange(const Round& round) {
    constexpr double kOtherExchanges = 8;  // of failures, stops and stored scores
    double bytes = 0;
    for (const Sum sum : round.sums) bytes += static_cast<double>(work_.layout(sum).bytes());
    exchanging_ +=
        (kOtherExchanges + std::ceil(bytes / kPacketBytes)) * kExchangeSeconds + 2 * bytes / kBytesPerSecond;
  }

  double draw(const std::string& kind) {
    if (!rates_.contains(kind)) throw std::runtime_error("the times have no unit of the kind " + kind);
    return rates_[kind][random_.below(rates_[kind].size())];
  }

  const Plan& plan_;
  Work work_;
  Rates rates_;
  Scheduler scheduler_;
  Random random_{0};
  std::vector<Held> held_;  // by rank
  std::set<Index<Block>> kept_;
  std::set<Index<Block>> computed_;
  std::size_t units_ = 0;
  double busy_ = 0;  // this and the next are summed over the ranks
  double repeated_ = 0;
  double phases_ = 0;
  double exchanging_ = 0;
  double loading_ = 0;
};

void run(const std::vector<std::string>& words) {
  const bool measures = !words.empty() && words[0] == "measure";
  const std::size_t job = measures ? 1 : 2;
  if (words.size() <= job) throw std::runtime_error("for the usage, see the top of " __FILE__);
  const Group group;
  const Plan plan = prepare(
      group, words[job],
      [&] { return read_job(words[job], std::vector(words.begin() + job + 1, words.end())); },
      MissingWeights::Fetch);
  if (measures) {
    std::print("{}\n", Json(measure(plan, group)).dump(1));
    return;
  }
  Simulation simulation(plan, Json::parse(read_file(words[0], 1 << 20)), std::max(1, std::stoi(words[1])));
  simulation.run();
  simulation.report();
}

}  // namespace
}  // namespace circuitsweep

int main(int argc, char** argv) {
  try {
    circuitsweep::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fputs(error.what(), stderr));
    return 1;
  }
}
