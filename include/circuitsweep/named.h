#pragma once

#include <string_view>

namespace circuitsweep {

// A value, and what job files and tables call it.
template <class T>
struct Named {
  std::string_view name;
  T value;
};

}  // namespace circuitsweep
