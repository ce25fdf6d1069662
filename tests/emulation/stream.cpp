// The queue of work, and events.

#include <chrono>
#include <deque>
#include <memory>
#include <stdexcept>

#include "emulation/device.h"

// An event stays alive while the queue refers to it.
struct CUevent_st {
  using Time = std::chrono::steady_clock::time_point;
  std::shared_ptr<Time> reached = std::make_shared<Time>();
};

namespace emulation {
namespace {

struct Step {
  int card = 0;
  std::function<bool()> attempt;  // true when it is done
};

struct Stream {
  std::recursive_mutex mutex;
  std::deque<Step> steps;
  std::string failure;
};

// It is never destroyed, since static tensors release their memory while the process ends.
Stream& stream() {
  static auto* const kStream = new Stream;
  return *kStream;
}

cudaError_t status() { return stream().failure.empty() ? cudaSuccess : report(cudaErrorLaunchFailure); }

// Runs the queue until it is empty or must wait.
void advance() {
  std::deque<Step>& steps = stream().steps;
  if (steps.empty()) return;
  set_memory_open(true);
  try {
    while (!steps.empty() && steps.front().attempt()) steps.pop_front();
  } catch (const std::runtime_error& error) {
    stream().failure = error.what();
    steps.clear();
  }
  set_memory_open(false);
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_device() { return std::unique_lock(stream().mutex); }

cudaError_t enqueue_wait(std::function<bool()> done) {
  constexpr std::size_t kQueueLength = 1024;
  const auto lock = lock_device();
  if (stream().steps.size() >= kQueueLength) advance();
  if (stream().failure.empty())
    stream().steps.push_back({.card = current_card(), .attempt = std::move(done)});
  return status();
}

cudaError_t enqueue(std::function<void()> work) {
  return enqueue_wait([work = std::move(work)] {
    work();
    return true;
  });
}

cudaError_t drain() {
  const auto lock = lock_device();
  while (!stream().steps.empty()) advance();
  return status();
}

int running_card() { return stream().steps.front().card; }

const std::string& failure() { return stream().failure; }

}  // namespace emulation

using namespace emulation;

cudaError_t cudaDeviceSynchronize() { return drain(); }

cudaError_t cudaStreamQuery(cudaStream_t) {
  const auto lock = lock_device();
  advance();
  return stream().steps.empty() ? status() : report(cudaErrorNotReady);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return cudaEventCreate(event);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  *event = {};
  return enqueue([reached = event->reached] { *reached = std::chrono::steady_clock::now(); });
}

// Only the queue shares an event's time, and so an event that is not shared has been reached.
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto lock = lock_device();
  return event->reached.use_count() > 1 ? drain() : status();
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(*end->reached - *start->reached).count();
  return cudaSuccess;
}
