#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace circuitsweep::kernels {

// One thread's scratch memory, which starts at a cache line and only grows.
class Scratch {
 public:
  float* at_least(std::size_t floats) {
    lines_.resize(std::max(lines_.size(), floats / kLineFloats + 1));
    return lines_.front().values.data();
  }

 private:
  static constexpr std::size_t kLineFloats = 16;
  struct alignas(kLineFloats * sizeof(float)) CacheLine {
    std::array<float, kLineFloats> values;
  };

  std::vector<CacheLine> lines_;
};

}  // namespace circuitsweep::kernels
