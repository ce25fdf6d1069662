#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace circuitsweep {

// Polls `done` until it is true or `timeout` has passed, and returns whether it became true. MPI and CUDA
// wait by spinning, which would take a core from the ranks that are still working.
template <class Test>
bool sleep_until(Test done, std::chrono::duration<double> timeout = std::chrono::duration<double>::max()) {
  using std::chrono::microseconds;
  const auto start = std::chrono::steady_clock::now();
  for (microseconds pause(20); !done(); pause = std::min(pause + pause / 4, microseconds(2000))) {
    if (std::chrono::steady_clock::now() - start > timeout) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

// The same for ranks that meet every few milliseconds, and would lose much of their time to longer pauses.
template <class Test>
void doze_until(Test done) {
  using std::chrono::microseconds;
  const auto drowsy = std::chrono::steady_clock::now() + microseconds(300);
  while (!done()) {
    if (std::chrono::steady_clock::now() < drowsy) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(microseconds(50));
    }
  }
}

}  // namespace circuitsweep
