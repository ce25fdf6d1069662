#include "sweep/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>

#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "cluster/dispatch.h"
#include "cluster/stop.h"
#include "store/background.h"
#include "sweep/prepare.h"
#include "sweep/totals.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::size_t kQueuedResultBytes = std::size_t{64} << 20;
constexpr auto kProgressInterval = std::chrono::seconds(5);

// LibTorch's messages go on with a backtrace.
std::string first_line(std::string_view text) { return std::string(text.substr(0, text.find('\n'))); }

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
    std::array<std::vector<Sum>, 2> sums;  // by phase
    std::set<int> evaluated_blocks;
    for (const Sum sum : round.sums) {
      if (stored.contains(sum) || failed_.contains(sum)) continue;
      sums[sum.kind == Sum::Kind::Values ? 1 : 0].push_back(sum);
      if (sum.kind != Sum::Kind::Values) continue;
      for (const Unit& unit : work_.units(sum)) evaluated_blocks.insert(unit.piece->block);
    }
    worker_.hold_models(round.models);

    worker_.keep_blocks(std::move(evaluated_blocks));
    if (!run_phase(sums[0], totals)) return false;
    for (const Sum sum : sums[0]) {
      if (totals.failures.contains(sum)) failed_[sum] = totals.failures[sum];
      if (sum.kind == Sum::Kind::Scores) store_scores(sum, totals);
    }
    worker_.keep_blocks({});
    if (!run_phase(sums[1], totals)) return false;
    for (const Sum sum : sums[1]) store_values(sum, totals);
    for (const Sum sum : round.sums) {
      if (sum.kind == Sum::Kind::Means && work_.last_round(sum) == index) remove_shares(sum);
    }
    return true;
  }

  // Rank 0 reads them for all.
  std::set<Sum> read_stored_scores(const Round& round, Totals& totals) {
    const Json sources = from_root(rank_.group, [&] {
      writer_.wait();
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
    for (const int source : sources) {
      stored.insert({Sum::Kind::Scores, source});
      rank_.collective.sum(totals.values({Sum::Kind::Scores, source}));
    }
    return stored;
  }

  bool run_phase(const std::vector<Sum>& sums, Totals& totals) {
    std::vector<Unit> units;
    std::vector<Task> tasks;
    for (const Sum sum : sums) {
      for (const Unit& unit : work_.units(sum)) {
        units.push_back(unit);
        tasks.push_back({plan_.blocks[unit.piece->block].model, unit.piece->block, unit.flops});
      }
    }
    std::map<Sum, std::pair<std::size_t, std::string>> failed;  // the first unit of each, and why
    const auto run = [&](std::size_t task) {
      try {
        run_unit(units[task], totals);
      } catch (const std::exception& error) {
        const std::pair failure(task, first_line(error.what()));
        auto& first = failed.try_emplace(units[task].sum, failure).first->second;
        first = std::min(first, failure);
      }
    };
    const Phase phase{tasks, run, [&](std::size_t task) { count(units[task]); },
                      [&] { return stop_requested() || !writer_.failure().empty(); }};
    if (!dispatch(rank_.group, scheduler_, phase)) return false;

    std::map<std::size_t, std::string> reasons;
    for (const auto& [sum, failure] : failed) reasons.insert(failure);
    for (const auto& [task, reason] : gather(reasons)) totals.failures.try_emplace(units[task].sum, reason);
    for (const Sum sum : sums) {
      if (!totals.failures.contains(sum)) rank_.collective.sum(totals.values(sum));
    }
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
      log_line(fmt::format("some cells failed, and the rest go on: {}", reason));
  }

  fs::path share_path(const Unit& unit) const {
    return paths_.parts / fmt::format("{}-{}", work_.layout(unit.sum).key, unit.ordinal);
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
    std::array counts{worker_.counts().computed, worker_.counts().read};
    rank_.group.sum(counts);
    if (!rank_.group.is_root() || progress_.units == 0) return;
    log_line(
        fmt::format("blocks of reference runs: {} computed, {} read from the cache", counts[0], counts[1]));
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
  std::set<std::string> logged_;
  std::set<std::pair<Sum, int>> uncounted_;
  double flops_ = 0;
  double flops_done_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point reported_;
  Background writer_{kQueuedResultBytes};
};

}  // namespace

bool run_work(const Plan& plan, const Work& work, const RankContext& rank, const fs::path& out,
              Progress& progress) {
  defer_stops(rank.group.is_root());
  return Runner(plan, work, rank, out, progress).run();
}

}  // namespace circuitsweep
