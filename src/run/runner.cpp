#include "run/runner.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <format>
#include <ranges>
#include <stdexcept>

#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "cluster/dispatch.h"
#include "cluster/stop.h"
#include "run/prepare.h"
#include "run/totals.h"
#include "store/background.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::size_t kQueuedResultBytes = std::size_t{64} << 20;
constexpr auto kProgressInterval = std::chrono::seconds(5);

// LibTorch's messages go on with a backtrace.
std::string first_line(std::string_view text) { return std::string(text.substr(0, text.find('\n'))); }

// Rank 0 queues a whole round's sums, since the others could not start the next phase while it waited.
std::size_t queue_bytes(const Work& work, const Group& group) {
  std::size_t most = kQueuedResultBytes;
  if (!group.is_root() || group.size() == 1) return most;
  for (const Round& round : work.rounds()) {
    std::size_t bytes = 0;
    for (const Sum sum : round.sums) bytes += sum.kind == Sum::Kind::Means ? 0 : work.layout(sum).bytes();
    most = std::max(most, bytes);
  }
  return most;
}

class Runner {
 public:
  Runner(const Plan& plan, const Work& work, const RankContext& rank, const fs::path& out, Progress& progress)
      : plan_(plan),
        work_(work),
        rank_(rank),
        out_(out),
        paths_(out),
        progress_(progress),
        worker_(plan, rank),
        scheduler_(rank.group.size()) {}

  bool run() {
    for (std::size_t round = 0; round < work_.rounds().size(); ++round) {
      for (const Unit& unit : work_.new_units(round)) {
        uncounted_.emplace(unit.sum, unit.ordinal);
        flops_ += unit.flops;
      }
    }
    progress_.units = uncounted_.size();
    if (rank_.group.is_root() && progress_.units > 0) show_progress("sweep", 0, progress_.summary());
    bool complete = true;
    for (std::size_t round = 0; complete && round < work_.rounds().size(); ++round)
      complete = run_round(round);
    worker_.finish();
    writer_.wait();
    together(rank_.group, [&] {
      if (!writer_.failure().empty()) throw std::runtime_error(writer_.failure());
    });
    log_counts();
    return complete;
  }

 private:
  bool run_round(std::size_t index) {
    const Round& round = work_.rounds()[index];
    Totals totals(plan_, work_);
    totals.failures = failed_;
    const std::set<Sum> stored = read_stored_scores(round, totals);
    std::array<std::vector<Sum>, 3> sums;  // by phase
    for (const Sum sum : round.sums) {
      if (!stored.contains(sum) && !failed_.contains(sum)) sums[phase_of(sum)].push_back(sum);
    }
    worker_.hold_models(round.models);

    for (std::size_t phase = 0; phase < sums.size(); ++phase) {
      if (sums[phase].empty()) continue;
      worker_.keep_blocks(blocks_of(std::span(sums).subspan(phase + 1)));
      if (!run_phase(sums[phase], totals)) return false;
      for (const Sum sum : sums[phase]) store(sum, totals);
    }
    for (const Sum sum : round.sums) {
      if (sum.kind == Sum::Kind::Means && work_.last_round(sum) == index) remove_shares(sum);
    }
    return true;
  }

  // Each phase's sums need only those of earlier ones.
  std::size_t phase_of(Sum sum) const {
    if (sum.kind == Sum::Kind::Values) return 2;
    return sum.kind == Sum::Kind::Scores && plan_.scores[sum.source].means != kNone ? 1 : 0;
  }

  std::set<int> blocks_of(std::span<const std::vector<Sum>> phases) const {
    std::set<int> blocks;
    for (const Sum sum : std::views::join(phases)) {
      for (const Unit& unit : work_.units(sum)) blocks.insert(unit.piece->block);
    }
    return blocks;
  }

  void store(Sum sum, Totals& totals) {
    if (sum.kind != Sum::Kind::Values && totals.failures.contains(sum)) failed_[sum] = totals.failures[sum];
    if (sum.kind == Sum::Kind::Scores) store_scores(sum, totals);
    if (sum.kind == Sum::Kind::Values) store_values(sum, totals);
  }

  // Rank 0 reads them for all.
  std::set<Sum> read_stored_scores(const Round& round, Totals& totals) {
    const Json sources = from_root(rank_.group, [&] {
      if (std::ranges::any_of(round.sums, [&](Sum sum) { return written_.contains(sum); })) writer_.wait();
      std::vector<int> found;
      for (const Sum sum : round.sums) {
        if (sum.kind != Sum::Kind::Scores) continue;
        if (std::optional<StoredRecord> record = read_record(paths_.scores / work_.layout(sum).key)) {
          totals.values(sum) = std::move(record->values);
          found.push_back(sum.source);
          for (const Unit& unit : work_.units(sum)) count(unit);
        }
      }
      return found;
    });
    std::set<Sum> stored;
    for (const int source : sources) stored.insert({Sum::Kind::Scores, source});
    sum_over_ranks({stored.begin(), stored.end()}, totals);
    return stored;
  }

  void sum_over_ranks(const std::vector<Sum>& sums, Totals& totals) const {
    if (rank_.group.size() == 1) return;
    std::vector<std::span<std::int64_t>> tables;
    for (const Sum sum : sums) {
      if (!totals.failures.contains(sum)) tables.emplace_back(totals.values(sum));
    }
    sum_tables(rank_.collective, tables);
  }

  bool run_phase(const std::vector<Sum>& sums, Totals& totals) {
    std::vector<Unit> units;
    std::vector<Task> tasks;
    for (const Sum sum : sums) {
      for (const Unit& unit : work_.units(sum)) {
        units.push_back(unit);
        tasks.push_back(work_.task(unit));
      }
    }
    std::map<Sum, std::pair<std::size_t, std::string>> failed;  // the first unit of each, and why
    const auto run = [&](std::size_t task) {
      try {
        run_unit(units[task], totals);
      } catch (const std::exception& error) {
        // A rank whose GPU has failed would fail every unit that it drew.
        if (rank_.device.kind == DeviceKind::Cuda && !gpu_is_sound()) {
          log_line(
              std::format("the GPU of rank {} has failed: {}", rank_.group.rank(), first_line(error.what())));
          rank_.group.abort(EXIT_FAILURE);
        }
        const std::pair failure(task, first_line(error.what()));
        auto& first = failed.try_emplace(units[task].sum, failure).first->second;
        first = std::min(first, failure);
      }
    };
    Phase phase{tasks, run, [&](std::size_t task) { count(units[task]); },
                [&] { return stop_requested() || !writer_.failure().empty(); }};
    if (plan_.job().cache) phase.expect = [&](int block) { worker_.expect(block); };
    if (!dispatch(rank_.group, scheduler_, phase)) return false;

    std::map<std::size_t, std::string> reasons;
    for (const auto& [sum, failure] : failed) reasons.insert(failure);
    for (const auto& [task, reason] : gather(reasons)) totals.failures.try_emplace(units[task].sum, reason);
    sum_over_ranks(sums, totals);
    return true;
  }

  std::map<std::size_t, std::string> gather(const std::map<std::size_t, std::string>& own) const {
    std::string bytes;
    Json::to_cbor(Json(own), bytes);
    std::map<std::size_t, std::string> all;
    for (const std::string& text : rank_.group.all_gather(bytes)) {
      all.merge(Json::from_cbor(text).get<std::map<std::size_t, std::string>>());
    }
    return all;
  }

  // A share is named by its sum's key, so one in which a failed trial was passed over must not be stored.
  void run_unit(const Unit& unit, Totals& totals) {
    const fs::path path = share_path(unit);
    if (const std::optional<StoredRecord> stored = read_record(path)) {
      totals.add(unit, stored->values);
      return;
    }
    StoredRecord record{.values = totals.compute(unit, worker_)};
    totals.add(unit, record.values);
    const auto has_failed = [&](Sum sum) { return totals.failures.contains(sum); };
    if (unit.sum.kind == Sum::Kind::Values &&
        std::ranges::any_of(work_.needs(work_.batch(unit.sum)), has_failed))
      return;
    write(path, std::move(record));
  }

  void store_scores(Sum sum, Totals& totals) {
    if (!rank_.group.is_root()) return;
    const std::string& key = plan_.scores[sum.source].key;
    if (totals.failures.contains(sum)) {
      note_failure(key, totals.failures[sum]);
      return;
    }
    write(paths_.scores / key, {.values = totals.values(sum)});
    written_.insert(sum);
    remove_shares(sum);
  }

  void store_values(Sum sum, Totals& totals) {
    if (!rank_.group.is_root()) return;
    const Batch& batch = work_.batch(sum);
    StoredRecord record;
    Hasher name;
    for (const int index : batch.trials) {
      const Trial& trial = plan_.trials[index];
      const std::string* failure =
          totals.failures.contains(sum) ? &totals.failures[sum] : totals.failure_behind(trial);
      if (failure) note_failure(trial.key, *failure);
      name.add(record.words.emplace_back(failure ? "failed" : trial.key));
    }
    if (totals.failures.contains(sum)) return;
    record.values = std::move(totals.values(sum));
    write(paths_.values / name.hex(), std::move(record));
    remove_shares(sum);
  }

  void note_failure(const std::string& key, const std::string& reason) {
    progress_.failures[key] = reason;
    if (logged_.insert(reason).second)
      log_line(std::format("some cells failed, and the rest go on: {}", reason));
  }

  fs::path share_path(const Unit& unit) const {
    return paths_.parts / std::format("{}-{}", work_.layout(unit.sum).key, unit.ordinal);
  }

  void write(const fs::path& path, StoredRecord record) {
    const std::size_t bytes = record.values.size() * sizeof(std::int64_t);
    writer_.post(bytes, [path, held = std::move(record)] {
      fs::create_directories(path.parent_path());  // a rank may have a scratch folder of its own
      write_record(path, held);
    });
  }

  // Behind the write of what replaces them.
  void remove_shares(Sum sum) {
    if (!rank_.group.is_root()) return;
    for (const Unit& unit : work_.units(sum)) {
      writer_.post(0, [path = share_path(unit)] { fs::remove(path); });
    }
  }

  void count(const Unit& unit) {
    if (uncounted_.erase({unit.sum, unit.ordinal}) == 0) return;
    ++progress_.units_done;
    flops_done_ += unit.flops;
    progress_.fraction = uncounted_.empty() ? 1 : flops_done_ / flops_;
    progress_.seconds = std::chrono::duration<double>(Clock::now() - started_).count();
    show_progress("sweep", progress_.fraction, progress_.summary());
    if (Clock::now() - reported_ < kProgressInterval) return;
    reported_ = Clock::now();
    writer_.post(0, [this, now = progress_] { write_progress(out_, now); });
  }

  void log_counts() const {
    std::array counts{worker_.counts().computed, worker_.counts().read, worker_.counts().product_gigaflops};
    rank_.group.sum(counts);
    if (!rank_.group.is_root() || progress_.units == 0) return;
    log_line(
        std::format("blocks of reference runs: {} computed, {} read from the cache", counts[0], counts[1]));
    log_line(std::format("matrix products: {} GFLOP", counts[2]));
  }

  const Plan& plan_;
  const Work& work_;
  RankContext rank_;
  fs::path out_;
  StorePaths paths_;
  Progress& progress_;
  Worker worker_;
  Scheduler scheduler_;
  std::map<Sum, std::string> failed_;  // scores and means, which a later round does not try again
  std::set<Sum> written_;              // scores, which may still be in the writer's queue
  std::set<std::string> logged_;
  std::set<std::pair<Sum, int>> uncounted_;
  double flops_ = 0;
  double flops_done_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point reported_;
  Background writer_{queue_bytes(work_, rank_.group)};
};

}  // namespace

bool run_work(const Plan& plan, const Work& work, const RankContext& rank, const fs::path& out,
              Progress& progress) {
  defer_stops(rank.group.is_root());
  return Runner(plan, work, rank, out, progress).run();
}

}  // namespace circuitsweep
