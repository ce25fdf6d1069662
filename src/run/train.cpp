#include "run/train.h"

#include <chrono>
#include <utility>

#include "cluster/wait.h"
#include "run/messages.h"
#include "run/team_training.h"

// Rank 0 trains too, and only one of its threads may use the group. So it deals with the other ranks between
// its own steps, by letters. They send it reports, and it sends them orders.
namespace circuitsweep {
namespace {

constexpr auto kReportInterval = std::chrono::milliseconds(500);
constexpr auto kCheckpointInterval = std::chrono::seconds(30);

// An order is the index of a training, or else the dismissal, which is the last order that a rank gets.
constexpr int kDismissal = -1;

struct TrainingReport {
  enum class Kind { Advanced, Finished, Failed, WantsToStop, Left };  // Left is a rank's last report.

  Kind kind = Kind::Advanced;
  int team = 0;
  int training = 0;
  double fraction = 0;
  std::vector<std::int64_t> scores;
  std::string reason;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainingReport, kind, team, training, fraction, scores, reason)

class Timer {
 public:
  using Clock = std::chrono::steady_clock;
  explicit Timer(Clock::duration interval) : interval_(interval) {}

  // Whether the interval has passed. If it has, the next interval starts now.
  bool is_due() {
    if (Clock::now() - started_ < interval_) return false;
    started_ = Clock::now();
    return true;
  }

 private:
  Clock::duration interval_;
  Clock::time_point started_ = Clock::now();
};

// The ranks that no team needs get the number after the last team's.
int team_of(const TrainingRound& round, int rank) {
  int team = 0;
  while (team < std::ssize(round.teams) && rank >= round.teams[team]) rank -= round.teams[team++];
  return team;
}

// Hands out a round's trainings on rank 0, and takes in the reports.
class Coach {
 public:
  using Send = std::function<void(int rank, int order)>;

  Coach(const TrainingRound& round, int ranks, const TrainingHost& host, Send send)
      : round_(round), ranks_(ranks), host_(host), send_(std::move(send)) {
    for (int team = 0; team < std::ssize(round.teams); ++team) assign(team);
  }

  void take(TrainingReport report) {
    using enum TrainingReport::Kind;
    const PlannedTraining& training = round_.trainings[report.training];
    switch (report.kind) {
      case Advanced:
        host_.advanced(training, report.fraction);
        break;
      case Finished:
        host_.finished(training, std::move(report.scores));
        release(report.team);
        break;
      case Failed:
        host_.failed(training, report.reason);
        release(report.team);
        break;
      case WantsToStop:
        dismiss();
        break;
      case Left:
        ++left_;
        break;
    }
  }

  bool all_left() const { return left_ == ranks_; }
  bool complete() const { return ended_ == round_.trainings.size(); }

 private:
  // Gives a free team the next training, or dismisses every rank once all trainings have ended.
  void assign(int team) {
    for (; next_ < std::ssize(round_.trainings) && host_.skip(round_.trainings[next_]); ++next_) ++ended_;
    if (complete()) dismiss();
    if (dismissed_ || next_ == std::ssize(round_.trainings)) return;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (team_of(round_, rank) == team) send_(rank, next_);
    }
    ++next_;
  }

  void release(int team) {
    ++ended_;
    assign(team);
  }

  void dismiss() {
    if (std::exchange(dismissed_, true)) return;
    for (int rank = 0; rank < ranks_; ++rank) send_(rank, kDismissal);
  }

  const TrainingRound& round_;
  int ranks_;
  const TrainingHost& host_;
  Send send_;
  int next_ = 0;
  std::size_t ended_ = 0;
  int left_ = 0;
  bool dismissed_ = false;
};

// One rank's part in a round.
class Trainer {
 public:
  Trainer(const Plan& plan, const TrainingRound& round, const RankContext& rank, Worker& worker,
          const TrainingHost& host)
      : plan_(plan), round_(round), rank_(rank), worker_(worker), host_(host) {}

  bool run() {
    group_.form_team(team_);
    if (group_.is_root()) {
      coach_.emplace(round_, group_.size(), host_, [this](int rank, int order) {
        rank == 0 ? obey(order) : group_.post(rank, to_bytes(order));
      });
    }
    while (const std::optional<int> training = next_training()) train(*training);
    report({.kind = Kind::Left});
    sleep_until([&] {
      read_letters();
      return !coach_ || coach_->all_left();
    });
    return from_root(group_, [&] { return coach_->complete(); });
  }

 private:
  using Kind = TrainingReport::Kind;
  using State = TeamTraining::State;

  // A rank that is dismissed still starts a training that it was given, since its team may be waiting for it.
  std::optional<int> next_training() {
    sleep_until([&] {
      keep_in_touch();
      return assigned_ || dismissed_;
    });
    return std::exchange(assigned_, std::nullopt);
  }

  void train(int index) {
    const PlannedTraining& planned = round_.trainings[index];
    TeamTraining team(rank_, {.engine = [&] -> Engine& { return worker_.engine(planned.model); },
                              .inputs = [&] { return training_inputs(plan_, planned.scores); },
                              .checkpoint = [&] { return host_.load(planned); }});
    const bool leads = group_.rank(Group::Scope::Team) == 0;
    Timer reports(kReportInterval);
    Timer checkpoints(kCheckpointInterval);
    const auto report_fraction = [&] {
      report({.kind = Kind::Advanced, .training = index, .fraction = team.training()->fraction_done()});
    };
    if (leads && team.training()) report_fraction();
    State state = State::Running;
    while (state == State::Running) {
      state = team.step([&] {
        keep_in_touch();
        return wants_to_stop_ || dismissed_;
      });
      if (!leads || !team.training() || state == State::Finished) continue;
      if (state == State::Stopped || checkpoints.is_due()) host_.save(planned, team.training()->checkpoint());
      if (state == State::Stopped || reports.is_due()) report_fraction();
    }
    if (leads && state == State::Finished)
      report({.kind = Kind::Finished, .training = index, .scores = team.training()->scores()});
    if (leads && state == State::Failed)
      report({.kind = Kind::Failed, .training = index, .reason = team.failure()});
  }

  void keep_in_touch() {
    if (!wants_to_stop_ && host_.should_stop()) {
      wants_to_stop_ = true;
      report({.kind = Kind::WantsToStop});
    }
    read_letters();
  }

  void read_letters() {
    while (const std::optional<std::string> letter = group_.collect())
      coach_ ? coach_->take(from_bytes<TrainingReport>(*letter)) : obey(from_bytes<int>(*letter));
  }

  void obey(int order) {
    if (order == kDismissal) {
      dismissed_ = true;
    } else {
      assigned_ = order;
    }
  }

  void report(TrainingReport report) {
    report.team = team_;
    coach_ ? coach_->take(std::move(report)) : group_.post(0, to_bytes(report));
  }

  const Plan& plan_;
  const TrainingRound& round_;
  const RankContext& rank_;
  Worker& worker_;
  const TrainingHost& host_;
  const Group& group_ = rank_.group;
  int team_ = team_of(round_, group_.rank());
  std::optional<Coach> coach_;  // on rank 0
  std::optional<int> assigned_;
  bool dismissed_ = false;
  bool wants_to_stop_ = false;
};

}  // namespace

bool run_trainings(const Plan& plan, const TrainingRound& round, const RankContext& rank, Worker& worker,
                   const TrainingHost& host) {
  return Trainer(plan, round, rank, worker, host).run();
}

}  // namespace circuitsweep
