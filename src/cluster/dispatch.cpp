#include "cluster/dispatch.h"

#include <cstdint>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace circuitsweep {
namespace {

constexpr std::int64_t kNothing = -1;

// The values that a rank sends to ask for its next item.
enum class Request : std::int64_t { Work, Stop };

struct Assignment {
  std::int64_t item = kNothing;
  std::int64_t next_block = kNothing;
};

// Hands out a phase's items on rank 0. A rank's request also reports that its previous item is finished.
class Dispatcher {
 public:
  Dispatcher(int ranks, Scheduler& scheduler, const Phase& phase)
      : scheduler_(scheduler), phase_(phase), running_(ranks) {
    scheduler.start_phase(phase.items);
  }

  Assignment answer(int rank, Request request) {
    const std::scoped_lock lock(mutex_);
    std::optional<std::size_t>& item = running_[rank];
    if (item) {
      ++finished_;
      phase_.finished(*item);
    }
    stopping_ = stopping_ || request == Request::Stop || phase_.should_stop();
    item = stopping_ ? std::nullopt : scheduler_.next(rank);
    if (!item) return {};
    return {.item = static_cast<std::int64_t>(*item),
            .next_block = phase_.expect ? scheduler_.reserve_block(rank).value_or(kNothing) : kNothing};
  }

  bool complete() const { return finished_ == phase_.items.size(); }

 private:
  Scheduler& scheduler_;
  const Phase& phase_;
  std::mutex mutex_;
  std::vector<std::optional<std::size_t>> running_;  // Each rank's current item.
  std::size_t finished_ = 0;
  bool stopping_ = false;
};

void serve_other_ranks(const Group& group, Dispatcher& dispatcher) {
  for (int working = group.size() - 1; working > 0;) {
    const auto [rank, request] = group.receive();
    const Assignment next = dispatcher.answer(rank, static_cast<Request>(request));
    group.send({.rank = rank, .value = next.item});
    group.send({.rank = rank, .value = next.next_block});
    if (next.item == kNothing) --working;
  }
}

void run_items(const Phase& phase, const std::function<Assignment()>& ask) {
  for (Assignment next = ask(); next.item != kNothing; next = ask()) {
    if (next.next_block != kNothing) phase.expect(static_cast<int>(next.next_block));
    phase.run(next.item);
  }
}

}  // namespace

bool dispatch(const Group& group, Scheduler& scheduler, const Phase& phase) {
  if (phase.items.empty()) return true;
  bool complete = false;
  if (group.is_root()) {
    Dispatcher dispatcher(group.size(), scheduler, phase);
    std::jthread server([&] { serve_other_ranks(group, dispatcher); });
    run_items(phase, [&] { return dispatcher.answer(0, Request::Work); });
    server.join();
    complete = dispatcher.complete();
  } else {
    run_items(phase, [&] {
      group.send(
          {.rank = 0, .value = std::to_underlying(phase.should_stop() ? Request::Stop : Request::Work)});
      return Assignment{.item = group.receive().value, .next_block = group.receive().value};
    });
  }
  return group.broadcast(complete ? "complete" : "") == "complete";
}

}  // namespace circuitsweep
