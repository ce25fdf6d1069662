#include "run/runner.h"

#include <algorithm>
#include <array>
#include <format>
#include <ranges>
#include <stdexcept>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/dispatch.h"
#include "cluster/stop.h"
#include "plan/match.h"
#include "run/compute.h"
#include "run/messages.h"
#include "run/meter.h"
#include "run/train.h"
#include "schedule/estimate.h"
#include "store/background.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kQueuedResultBytes = std::size_t{64} << 20;

// A failure's reason goes into the tables, which are shared, so it calls each model by its name.
std::string without_model_folders(std::string reason, const Inputs& inputs) {
  for (const ModelFiles& model : inputs.models)
    reason = replace_all(reason, (model.location.folder / "").string(), model.input.name + '/');
  for (const ModelFiles& model : inputs.models)
    reason = replace_all(reason, model.location.folder.string(), model.input.name);
  return reason;
}

// A round runs in phases, and the sums of each phase need only sums of earlier phases.
enum class RoundPhase { Independent, ScoresAgainstMeans, Batches };

RoundPhase phase_of(const Plan& plan, Sum sum) {
  using enum RoundPhase;
  return match(
      sum, [](Index<MeanSource>) { return Independent; }, [](Index<Batch>) { return Batches; },
      [&](Index<ScoreSource> scores) {
        const DiscoveredScores* source = plan.scores[scores].discovered();
        return source && source->means ? ScoresAgainstMeans : Independent;
      });
}

bool is_means(Sum sum) { return std::holds_alternative<Index<MeanSource>>(sum); }

bool is_trained(const Plan& plan, Sum sum) {
  const auto* scores = std::get_if<Index<ScoreSource>>(&sum);
  return scores != nullptr && plan.scores[*scores].trained() != nullptr;
}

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
    if (group_.is_root() && progress_.units > 0) show_progress("sweep", 0, progress_.summary());
    bool finished =
        std::ranges::all_of(work_.training_rounds(), [&](const auto& round) { return train(round); });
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
  bool should_stop() const { return stop_requested() || !writer_.failure().empty(); }

  // Like run_round and run_phase, returns false if it was asked to stop.
  bool train(const TrainingRound& round) {
    using Values = TrainingHost::Values;
    std::vector<std::pair<Index<ScoreSource>, std::string>> failures;
    const TrainingHost host{
        .should_stop = [&] { return should_stop(); },
        .load =
            [&](const PlannedTraining& training) {
              return read_record(checkpoint_path(training)).transform([](StoredRecord record) {
                return std::move(record.values);
              });
            },
        .save =
            [&](const PlannedTraining& training, Values checkpoint) {
              write(checkpoint_path(training), {.values = std::move(checkpoint)});
              writer_.wait();  // or it could appear after rank 0 has removed it
            },
        .skip =
            [&](const PlannedTraining& training) {
              const bool stored = read_record(scores_path(training.scores)).has_value();  // by another shard
              if (stored) meter_.count_done(training);
              return stored;
            },
        .advanced = [&](const PlannedTraining& training,
                        double fraction) { meter_.count_fraction(training, fraction); },
        .finished =
            [&](const PlannedTraining& training, Values scores) {
              store_trained_scores(training, std::move(scores));
              meter_.count_done(training);
            },
        .failed =
            [&](const PlannedTraining& training, const std::string& reason) {
              note_failure(plan_.scores[training.scores].key, reason);
              failures.emplace_back(training.scores, reason);
              meter_.count_done(training);
            }};
    worker_.hold_models(round.models());
    const bool complete = run_trainings(plan_, round, rank_, worker_, host);
    for (const auto& [scores, reason] : from_root(group_, [&] { return failures; })) failed_[scores] = reason;
    // The later rounds read the scores from the store, so a failed write ends the run here.
    return from_root(group_, [&] {
      writer_.wait();
      return complete && writer_.failure().empty();
    });
  }

  bool run_round(std::size_t index) {
    const Round& round = work_.rounds()[index];
    RoundComputer computer(plan_, work_, worker_);
    computer.failures = failed_;
    const std::vector<Sum> stored = read_stored_scores(round, computer);
    std::map<RoundPhase, std::vector<Sum>> phases;
    for (const Sum sum : round.sums) {
      if (std::ranges::binary_search(stored, sum) || failed_.contains(sum)) continue;
      if (is_trained(plan_, sum)) computer.failures[sum] = "stored scores were lost during the run";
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
        auto record = scores ? read_record(scores_path(*scores)) : std::nullopt;
        if (!record) continue;
        computer.table(sum) = std::move(record->values);
        found.push_back(*scores);
        for (const Unit& unit : work_.units(sum)) meter_.count_done(unit);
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
        keep_if_first({unit, failure_reason(rank_, error)});
      }
    };
    Phase phase{.items = items,
                .run = run,
                .finished = [&](std::size_t unit) { meter_.count_done(units[unit]); },
                .should_stop = [&] { return should_stop(); }};
    if (plan_.inputs->uses_cache()) phase.expect = [&](std::uint32_t block) { worker_.expect({block}); };
    if (!dispatch(group_, scheduler_, phase)) return false;

    const std::vector<Failure> here(std::from_range, first_failures | std::views::values);
    for (const auto& of_rank : from_every_rank(group_, here)) std::ranges::for_each(of_rank, keep_if_first);
    for (const auto& [sum, failure] : first_failures) computer.failures.try_emplace(sum, failure.second);
    sum_over_ranks(sums, computer);
    return true;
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
    if (computer.failures.contains(scores)) {
      note_failure(plan_.scores[scores].key, computer.failures[scores]);
      return;
    }
    write(scores_path(scores), {.values = computer.table(scores)});
    queued_scores_.insert(scores);
    remove_partial_sums(scores);
  }

  // Two shards may run the same training, and on different processors they can end in different circuits. So
  // the scores that were stored first stay, and both shards evaluate those.
  void store_trained_scores(const PlannedTraining& training, std::vector<std::int64_t> values) {
    const fs::path path = scores_path(training.scores);
    if (!read_record(path)) write(path, {.values = std::move(values)});
    writer_.post(0, [checkpoint = checkpoint_path(training)] { fs::remove(checkpoint); });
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

  fs::path scores_path(Index<ScoreSource> scores) const { return paths_.scores / plan_.scores[scores].key; }

  // A checkpoint is not among the partial sums, which any job that completes in the folder removes.
  fs::path checkpoint_path(const PlannedTraining& training) const {
    return scores_path(training.scores).concat(".checkpoint");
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
  Background writer_{queue_bytes(work_, group_)};
  Meter meter_{plan_, work_, progress_, writer_, out_};
};

}  // namespace

bool run_work(const Plan& plan, const Work& work, const RankContext& rank, const fs::path& out,
              Progress& progress) {
  defer_stops(/*announce=*/rank.group.is_root());
  return Runner(plan, work, rank, out, progress).run();
}

}  // namespace circuitsweep
