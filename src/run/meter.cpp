#include "run/meter.h"

#include <algorithm>
#include <format>

#include "base/log.h"

namespace circuitsweep {
namespace {

constexpr auto kProgressInterval = std::chrono::seconds(5);

std::string_view method_of(const ScoreSource& source) {
  return std::ranges::find(kMethods, source.trained()->settings.method, &MethodTraits::training)->name;
}

}  // namespace

Meter::Meter(const Plan& plan, const Work& work, Progress& progress, Background& writer,
             std::filesystem::path out)
    : plan_(plan), progress_(progress), writer_(writer), out_(std::move(out)) {
  for (std::size_t round = 0; round < work.rounds().size(); ++round) {
    for (const Unit& unit : work.new_units(round)) {
      units_left_.emplace(unit.sum, unit.ordinal);
      flops_ += unit.flops;
    }
  }
  progress_.units = units_left_.size();
  for (const TrainingRound& round : work.training_rounds()) {
    progress_.units += round.trainings.size();
    for (const PlannedTraining& training : round.trainings) flops_ += training.cost.flops;
  }
}

// Means that span rounds are summed in each of them, but their units count only once.
void Meter::count_done(const Unit& unit) {
  if (units_left_.erase({unit.sum, unit.ordinal}) == 0) return;
  ++progress_.units_done;
  flops_done_ += unit.flops;
  show();
}

// What a checkpoint holds is no work of this run, and would make the time that is left seem shorter.
void Meter::count_fraction(const PlannedTraining& training, double fraction) {
  const auto [known, starts] = fractions_.try_emplace(training.scores, fraction);
  if (starts && fraction > 0) {
    flops_ -= fraction * training.cost.flops;
    log_line(std::format("a training of {} resumes at {:.0f}%", method_of(plan_.scores[training.scores]),
                         100 * fraction));
  }
  flops_done_ += (fraction - std::exchange(known->second, fraction)) * training.cost.flops;
  show();
}

void Meter::count_done(const PlannedTraining& training) {
  flops_done_ += (1 - fractions_[training.scores]) * training.cost.flops;
  fractions_.erase(training.scores);
  ++progress_.units_done;
  show();
}

void Meter::show() {
  progress_.fraction = progress_.units_done == progress_.units ? 1 : flops_ > 0 ? flops_done_ / flops_ : 0;
  progress_.seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  progress_.trainings.clear();
  for (const auto& [scores, fraction] : fractions_) {
    progress_.trainings.push_back(
        std::format("{} {}%", method_of(plan_.scores[scores]), static_cast<int>(100 * fraction)));
  }
  show_progress("sweep", progress_.fraction, progress_.summary());
  if (Clock::now() - reported_ < kProgressInterval) return;
  reported_ = Clock::now();
  writer_.post(0, [out = out_, now = progress_] { write_progress(out, now); });
}

}  // namespace circuitsweep
