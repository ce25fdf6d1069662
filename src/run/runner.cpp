#include "run/runner.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <format>
#include <ranges>
#include <stdexcept>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/dispatch.h"
#include "cluster/stop.h"
#include "gpu/runtime.h"
#include "plan/match.h"
#include "run/compute.h"
#include "run/messages.h"
#include "schedule/estimate.h"
#include "store/background.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::size_t kQueuedResultBytes = std::size_t{64} << 20;

// A failure's reason goes into the tables, which are shared, so it calls each model by its name.
std::string without_model_folders(std::string reason, const Inputs& inputs) {
  for (const ModelFiles& model : inputs.models)
    reason = replace_all(reason, (model.location.folder / "").string(), model.input.name + '/');
  for (const ModelFiles& model : inputs.models)
    reason = replace_all(reason, model.location.folder.string(), model.input.name);
  return reason;
}
constexpr auto kProgressInterval = std::chrono::seconds(5);

// A round runs in phases, and the sums of each phase need only sums of earlier phases.
enum class RoundPhase { Independent, ScoresAgainstMeans, Batches };

RoundPhase phase_of(const Plan& plan, Sum sum) {
  using enum RoundPhase;
  return match(
      sum, [](Index<MeanSource>) { return Independent; }, [](Index<Batch>) { return Batches; },
      [&](Index<ScoreSource> scores) {
        return plan.scores[scores].discovered()->means ? ScoresAgainstMeans : Independent;
      });
}

bool is_means(Sum sum) { return std::holds_alternative<Index<MeanSource>>(sum); }

// LibTorch's messages continue with a backtrace.
std::string first_line(std::string_view text) { return std::string(text.substr(0, text.find('\n'))); }

// How many bytes of results may wait to be written. Rank 0 can queue a whole round's, because the other ranks
// could not start the next phase while it waited for the disk.
std::size_t queue_bytes(const Work& work, const Group& group) {
  std::size_t most = kQueuedResultBytes;
  if (!group.is_root() || group.size() == 1) return most;
  for (const Round& round : work.rounds()) {
    std::size_t bytes = 0;
    for (const Sum sum : round.sums) bytes += is_means(sum) ? 0 : work.layout(sum).bytes();
    most = std::max(most, bytes);
  }
  return most;
}

class Runner {
 public:
  Runner(const Plan& plan, const Work& work, const RankContext& rank, fs::path out, Progress& progress)
      : plan_(plan), work_(work), rank_(rank), out_(std::move(out)), progress_(progress) {}

  bool run() {
    for (std::size_t round = 0; round < work_.rounds().size(); ++round) {
      for (const Unit& unit : work_.new_units(round)) {
        units_left_.emplace(unit.sum, unit.ordinal);
        flops_ += unit.flops;
      }
    }
    progress_.units = units_left_.size();
    if (group_.is_root() && progress_.units > 0) show_progress("sweep", 0, progress_.summary());
    bool finished = true;
    for (std::size_t round = 0; finished && round < work_.rounds().size(); ++round)
      finished = run_round(round);
    worker_.finish();
    writer_.wait();
    together(group_, [&] {
      if (!writer_.failure().empty()) throw std::runtime_error(writer_.failure());
    });
    log_counts();
    return finished;
  }

 private:
  // Like run_phase, returns false if it was asked to stop.
  bool run_round(std::size_t index) {
    const Round& round = work_.rounds()[index];
    RoundComputer computer(plan_, work_, worker_);
    computer.failures = failed_;
    const std::vector<Sum> stored = read_stored_scores(round, computer);
    std::map<RoundPhase, std::vector<Sum>> phases;
    for (const Sum sum : round.sums) {
      if (!std::ranges::binary_search(stored, sum) && !failed_.contains(sum))
        phases[phase_of(plan_, sum)].push_back(sum);
    }
    worker_.hold_models(round.models);

    while (!phases.empty()) {
      const std::vector<Sum> sums = std::move(phases.extract(phases.begin()).mapped());
      std::set<Index<Block>> later_blocks;
      for (const Sum sum : phases | std::views::values | std::views::join)
        later_blocks.insert_range(work_.units(sum) | std::views::transform(&Unit::block));
      worker_.keep_blocks(std::move(later_blocks));
      if (!run_phase(sums, computer)) return false;
      for (const Sum sum : sums) store(sum, computer);
    }
    // Means are never stored whole, so their partial sums stay until no round needs them.
    for (const Sum sum : round.sums) {
      if (group_.is_root() && is_means(sum) && work_.last_round(sum) == index) remove_partial_sums(sum);
    }
    return true;
  }

  // Rank 0 reads those of the round's scores that are stored, and sends them to the others. Returns which.
  std::vector<Sum> read_stored_scores(const Round& round, RoundComputer& computer) {
    const auto indices = from_root(group_, [&] {
      if (std::ranges::any_of(round.sums, [&](Sum sum) { return queued_scores_.contains(sum); }))
        writer_.wait();
      Indices<ScoreSource> found;
      for (const Sum sum : round.sums) {
        const auto* scores = std::get_if<Index<ScoreSource>>(&sum);
        auto record = scores ? read_record(paths_.scores / plan_.scores[*scores].key) : std::nullopt;
        if (!record) continue;
        computer.table(sum) = std::move(record->values);
        found.push_back(*scores);
        for (const Unit& unit : work_.units(sum)) count_done(unit);
      }
      return found;
    });
    std::vector<Sum> stored(indices.begin(), indices.end());
    sum_over_ranks(stored, computer);  // the other ranks add zeros
    return stored;
  }

  void sum_over_ranks(const std::vector<Sum>& sums, RoundComputer& computer) const {
    if (group_.size() == 1) return;
    std::vector<std::span<std::int64_t>> tables;
    for (const Sum sum : sums) {
      if (!computer.failures.contains(sum)) tables.emplace_back(computer.table(sum));
    }
    sum_tables(*rank_.collective, tables);
  }

  // Afterwards every rank has each of the sums, or the reason why it failed.
  bool run_phase(const std::vector<Sum>& sums, RoundComputer& computer) {
    std::vector<Unit> units;
    for (const Sum sum : sums) units.append_range(work_.units(sum));
    const std::vector items(
        std::from_range, units | std::views::transform([&](const Unit& unit) { return work_.item(unit); }));
    // A sum takes the reason of its first failed unit, whichever rank ran that unit.
    using Failure = std::pair<std::size_t, std::string>;  // a unit, and why it failed
    std::map<Sum, Failure> first_failures;
    const auto keep_if_first = [&](const Failure& failure) {
      Failure& first = first_failures.try_emplace(units[failure.first].sum, failure).first->second;
      if (failure < first) first = failure;
    };
    const auto run = [&](std::size_t unit) {
      try {
        run_unit(units[unit], computer);
      } catch (const std::exception& error) {
        abort_if_gpu_failed(first_line(error.what()));
        keep_if_first({unit, first_line(error.what())});
      }
    };
    Phase phase{.items = items,
                .run = run,
                .finished = [&](std::size_t unit) { count_done(units[unit]); },
                .should_stop = [&] { return stop_requested() || !writer_.failure().empty(); }};
    if (plan_.inputs->uses_cache()) phase.expect = [&](std::uint32_t block) { worker_.expect({block}); };
    if (!dispatch(group_, scheduler_, phase)) return false;

    const std::vector<Failure> here(std::from_range, first_failures | std::views::values);
    for (const auto& of_rank : from_every_rank(group_, here)) std::ranges::for_each(of_rank, keep_if_first);
    for (const auto& [sum, failure] : first_failures) computer.failures.try_emplace(sum, failure.second);
    sum_over_ranks(sums, computer);
    return true;
  }

  // A rank whose GPU has failed would go on to fail every unit that it is given.
  void abort_if_gpu_failed(const std::string& reason) const {
    if (rank_.device.kind != DeviceKind::Cuda || gpu::runtime().is_sound(rank_.device.index)) return;
    log_line(std::format("the GPU of rank {} has failed: {}", group_.rank(), reason));
    group_.abort(EXIT_FAILURE);
  }

  void run_unit(const Unit& unit, RoundComputer& computer) {
    if (std::optional<StoredRecord> stored = read_record(partial_sum_path(unit))) {
      PartialSum::decode(std::move(stored->values), work_.layout(unit.sum).width)
          .add_to(computer.table(unit.sum));
      return;
    }
    PartialSum partial = computer.compute(unit);
    partial.add_to(computer.table(unit.sum));
    // A later run would trust the file, so it must not hold the columns of a trial whose inputs failed.
    if (std::ranges::none_of(work_.needs(unit.sum), [&](Sum sum) { return computer.failures.contains(sum); }))
      write(partial_sum_path(unit), {.values = std::move(partial).encode()});
  }

  void store(Sum sum, RoundComputer& computer) {
    if (computer.failures.contains(sum) && !std::holds_alternative<Index<Batch>>(sum))
      failed_[sum] = computer.failures[sum];
    if (!group_.is_root()) return;
    match(
        sum, [](Index<MeanSource>) {}, [&](Index<ScoreSource> scores) { store_scores(scores, computer); },
        [&](Index<Batch> batch) { store_batch(batch, computer); });
  }

  void store_scores(Index<ScoreSource> scores, RoundComputer& computer) {
    const std::string& key = plan_.scores[scores].key;
    if (computer.failures.contains(scores)) {
      note_failure(key, computer.failures[scores]);
      return;
    }
    write(paths_.scores / key, {.values = computer.table(scores)});
    queued_scores_.insert(scores);
    remove_partial_sums(scores);
  }

  // The record's words are the keys of its trials, with "failed" for a trial whose columns are of no use.
  void store_batch(Index<Batch> batch, RoundComputer& computer) {
    const bool batch_failed = computer.failures.contains(batch);
    StoredRecord record;
    Hasher name;
    for (const Index<Trial> index : work_.batch(batch).trials) {
      const Trial& trial = plan_.trials[index];
      const std::string* failure = batch_failed ? &computer.failures[batch] : computer.failure_behind(trial);
      if (failure) note_failure(trial.key, *failure);
      name.add(record.words.emplace_back(failure ? "failed" : trial.key));
    }
    if (batch_failed) return;
    record.values = std::move(computer.table(batch));
    write(paths_.values / name.hex(), std::move(record));
    remove_partial_sums(batch);
  }

  void note_failure(const std::string& key, const std::string& reason) {
    progress_.failures[key] = without_model_folders(reason, *plan_.inputs);
    if (logged_reasons_.insert(reason).second)
      log_line(std::format("some cells failed, and the rest go on: {}", reason));
  }

  fs::path partial_sum_path(const Unit& unit) const {
    return paths_.parts / std::format("{}-{}", work_.layout(unit.sum).key, unit.ordinal);
  }

  void write(const fs::path& path, StoredRecord record) {
    const std::size_t bytes = std::span(record.values).size_bytes();
    writer_.post(bytes, [path, held = std::move(record)] {
      fs::create_directories(path.parent_path());  // under `verify`, each rank has a separate scratch folder
      write_record(path, held);
      allow_requeue();
    });
  }

  // The writer works in order, so the files go only after the whole sum has been written.
  void remove_partial_sums(Sum sum) {
    for (const Unit& unit : work_.units(sum))
      writer_.post(0, [path = partial_sum_path(unit)] { fs::remove(path); });
  }

  // Means that span rounds are summed in each of them, but their units count only once.
  void count_done(const Unit& unit) {
    if (units_left_.erase({unit.sum, unit.ordinal}) == 0) return;
    ++progress_.units_done;
    flops_done_ += unit.flops;
    progress_.fraction = units_left_.empty() ? 1 : flops_done_ / flops_;
    progress_.seconds = std::chrono::duration<double>(Clock::now() - started_).count();
    show_progress("sweep", progress_.fraction, progress_.summary());
    if (Clock::now() - reported_ < kProgressInterval) return;
    reported_ = Clock::now();
    writer_.post(0, [this, now = progress_] { write_progress(out_, now); });
  }

  void log_counts() const {
    std::array counts{worker_.counts().computed, worker_.counts().read, worker_.counts().product_gigaflops};
    group_.sum(counts);
    if (!group_.is_root() || progress_.units == 0) return;
    const auto [computed, read, gigaflops] = counts;
    log_line(std::format("blocks of reference runs: {} computed, {} read from the cache", computed, read));
    log_line(std::format("matrix products: {} GFLOP", gigaflops));
  }

  const Plan& plan_;
  const Work& work_;
  const RankContext& rank_;
  const Group& group_ = rank_.group;
  fs::path out_;
  StorePaths paths_{out_};
  Progress& progress_;
  Worker worker_{plan_, rank_, held_reference_bytes(plan_, work_)};
  Scheduler scheduler_{group_.size()};
  std::map<Sum, std::string> failed_;  // scores and means, which later rounds do not try again
  std::set<Sum> queued_scores_;        // given to the writer, which may not have written them yet
  std::set<std::string> logged_reasons_;
  std::set<std::pair<Sum, int>> units_left_;  // each as its sum and its ordinal
  double flops_ = 0;
  double flops_done_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point reported_;
  Background writer_{queue_bytes(work_, group_)};
};

}  // namespace

bool run_work(const Plan& plan, const Work& work, const RankContext& rank, const fs::path& out,
              Progress& progress) {
  defer_stops(/*announce=*/rank.group.is_root());
  return Runner(plan, work, rank, out, progress).run();
}

}  // namespace circuitsweep
