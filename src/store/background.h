#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace circuitsweep {

// Does writes behind the computation, in order, on a thread of its own. After one fails the rest are dropped,
// since they may rest on it.
class Background {
 public:
  explicit Background(std::size_t byte_limit);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();  // finishes what was posted

  // `bytes` is the memory that the action keeps alive. Waits until it fits the limit or is alone.
  void post(std::size_t bytes, std::function<void()> action);
  void wait();
  std::string failure() const;  // empty while there is none

 private:
  struct Entry {
    std::size_t bytes = 0;
    std::function<void()> action;
  };
  void serve();

  std::size_t byte_limit_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> queue_;  // the front one is in progress
  std::size_t bytes_ = 0;
  std::string failure_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace circuitsweep
