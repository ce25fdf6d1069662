#include "store/background.h"

#include <exception>
#include <utility>

namespace circuitsweep {

Background::Background(std::size_t byte_limit)
    : byte_limit_(byte_limit), thread_([this](const std::stop_token& closing) { serve(closing); }) {}

void Background::post(std::size_t bytes, std::function<void()> action) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return bytes == 0 || bytes_ == 0 || bytes_ + bytes <= byte_limit_; });
  bytes_ += bytes;
  queue_.push_back({bytes, std::move(action)});
  changed_.notify_all();
}

void Background::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return queue_.empty(); });
}

std::string Background::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Background::serve(const std::stop_token& closing) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, closing, [&] { return !queue_.empty(); })) {
    std::function<void()> action = std::move(queue_.front().action);
    std::string failure = failure_;
    lock.unlock();
    try {
      if (failure.empty()) action();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    action = nullptr;  // Frees the action's memory before its bytes are subtracted.
    lock.lock();
    failure_ = std::move(failure);
    bytes_ -= queue_.front().bytes;
    queue_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace circuitsweep
