#include "run/team_training.h"

#include <algorithm>
#include <array>

#include "run/messages.h"

namespace circuitsweep {
namespace {

constexpr Group::Scope kTeam = Group::Scope::Team;
constexpr int kNoMicrobatch = -1;

}  // namespace

// One rank reads the checkpoint for all, because a shared file system may show ranks different versions.
TeamTraining::TeamTraining(const RankContext& rank, const Parts& parts) : rank_(rank) {
  std::string checkpoint;
  attempt(kNoMicrobatch, [&] {
    if (const Checkpoint stored = rank.group.rank(kTeam) == 0 ? parts.checkpoint() : std::nullopt)
      checkpoint = to_bytes(*stored);
  });
  checkpoint = rank.group.broadcast(std::move(checkpoint), kTeam);
  attempt(kNoMicrobatch, [&] {
    engine_ = &parts.engine();
    training_ = make_training(parts.inputs());
    if (!checkpoint.empty()) training_->restore(from_bytes<std::vector<std::int64_t>>(checkpoint));
  });
}

// A rank that has failed no longer knows the size of the sum, so the ranks count their failures first.
TeamTraining::State TeamTraining::step(const std::function<bool()>& wants_to_stop) {
  if (!failure_ && !training_->finished()) add_own_microbatches();
  std::array<std::int64_t, 2> counts{failure_ ? 1 : 0, wants_to_stop() ? 1 : 0};
  rank_.group.sum(counts, kTeam);
  const auto [failed, stopping] = counts;
  if (failed > 0) {
    agree_on_failure();
    return State::Failed;
  }
  if (training_->finished()) return State::Finished;
  rank_.group.sum(sum_, kTeam);
  attempt(kNoMicrobatch, [&] { training_->advance(sum_); });
  return stopping > 0 ? State::Stopped : State::Running;
}

void TeamTraining::attempt(int microbatch, const std::function<void()>& action) {
  if (failure_) return;
  try {
    action();
  } catch (const std::exception& error) {
    failure_.emplace(microbatch, failure_reason(rank_, error));
  }
}

void TeamTraining::add_own_microbatches() {
  attempt(kNoMicrobatch, [&] { sum_.assign(training_->sum_size(), 0); });
  for (int microbatch = rank_.group.rank(kTeam); microbatch < training_->microbatches();
       microbatch += rank_.group.size(kTeam))
    attempt(microbatch, [&] { training_->add_microbatch(microbatch, *engine_, sum_); });
}

// The reason is that of the first microbatch that failed, as it would be on one rank.
void TeamTraining::agree_on_failure() {
  const std::vector here(std::from_range, failure_ ? std::span(&*failure_, 1) : std::span<Failure>());
  failure_ = std::ranges::min(from_every_rank(rank_.group, here, kTeam) | std::views::join);
}

}  // namespace circuitsweep
