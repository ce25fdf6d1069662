#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace circuitsweep {

// Runs writes in order on a separate thread, while the computation goes on. After a write fails, the later
// writes are dropped, since they may depend on it. The destructor finishes the writes that were posted.
class Background {
 public:
  explicit Background(std::size_t byte_limit);

  // Queues an action that keeps `bytes` of memory alive, once those fit in the limit or no others are held.
  void post(std::size_t bytes, std::function<void()> action);
  void wait();
  std::string failure() const;  // The message of the first failure, or an empty string.

 private:
  struct Entry {
    std::size_t bytes = 0;
    std::function<void()> action;
  };
  void serve(const std::stop_token& closing);

  std::size_t byte_limit_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Entry> queue_;  // The front entry is in progress.
  std::size_t bytes_ = 0;
  std::string failure_;
  std::jthread thread_;  // Declared last, so that it ends before the other members do.
};

}  // namespace circuitsweep
