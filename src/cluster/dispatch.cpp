#include "cluster/dispatch.h"

#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace circuitsweep {
namespace {

constexpr std::int64_t kNoTask = -1;

struct Assignment {
  std::int64_t task = kNoTask;
  std::int64_t next_block = kNoTask;
};

// Rank 0's record of a phase. A rank's request also reports that its last task is finished.
class Desk {
 public:
  Desk(int ranks, Scheduler& scheduler, const Phase& phase)
      : scheduler_(scheduler), phase_(phase), running_(ranks, kNoTask) {
    scheduler.start_phase(phase.tasks);
  }

  Assignment request(int rank, bool stop) {
    const std::scoped_lock lock(mutex_);
    if (running_[rank] != kNoTask) {
      ++finished_;
      phase_.finished(running_[rank]);
    }
    stopping_ = stopping_ || stop || phase_.should_stop();
    const std::optional<std::size_t> task = stopping_ ? std::nullopt : scheduler_.next(rank);
    running_[rank] = task ? static_cast<std::int64_t>(*task) : kNoTask;
    return {running_[rank],
            task && phase_.expect ? scheduler_.reserve_block(rank).value_or(kNoTask) : kNoTask};
  }

  bool complete() const { return finished_ == phase_.tasks.size(); }

 private:
  Scheduler& scheduler_;
  const Phase& phase_;
  std::mutex mutex_;
  std::vector<std::int64_t> running_;  // by rank
  std::size_t finished_ = 0;
  bool stopping_ = false;
};

void serve(const Group& group, Desk& desk) {
  for (int working = group.size() - 1; working > 0;) {
    const Group::Message request = group.receive();
    const Assignment next = desk.request(request.rank, request.value != 0);
    group.send({request.rank, next.task});
    group.send({request.rank, next.next_block});
    if (next.task == kNoTask) --working;
  }
}

void work(const Phase& phase, const std::function<Assignment()>& request) {
  for (Assignment next = request(); next.task != kNoTask; next = request()) {
    if (next.next_block != kNoTask) phase.expect(static_cast<int>(next.next_block));
    phase.run(next.task);
  }
}

}  // namespace

bool dispatch(const Group& group, Scheduler& scheduler, const Phase& phase) {
  if (phase.tasks.empty()) return true;
  if (!group.is_root()) {
    work(phase, [&] {
      group.send({0, phase.should_stop() ? 1 : 0});
      return Assignment{group.receive().value, group.receive().value};  // braces keep the order
    });
    return !group.broadcast({}).empty();
  }
  Desk desk(group.size(), scheduler, phase);
  std::jthread server([&] { serve(group, desk); });
  work(phase, [&] { return desk.request(0, false); });
  server.join();
  return !group.broadcast(desk.complete() ? "complete" : "").empty();
}

}  // namespace circuitsweep
