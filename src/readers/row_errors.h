#pragma once

#include <cstddef>
#include <format>
#include <set>
#include <string>
#include <string_view>

#include "circuitsweep/error.h"

namespace circuitsweep {

// Gathers bad rows, so that one message lists them.
class RowErrors {
 public:
  static constexpr std::size_t kListed = 20;

  // Records a row's first fault. `describe` returns its line of the message, and is called only if needed.
  template <class Describe>
  void add(std::size_t row, const Describe& describe) {
    if (rows_.insert(row).second && rows_.size() <= kListed) list_ += "\n  " + describe();
  }

  void throw_if_any(std::string_view subject) const {
    const std::size_t count = rows_.size();
    if (count == 0) return;
    throw InputError(std::format("{}: {} bad row{}:{}{}", subject, count, count == 1 ? "" : "s", list_,
                                 count > kListed ? std::format("\n  and {} more", count - kListed) : ""));
  }

 private:
  std::set<std::size_t> rows_;
  std::string list_;
};

}  // namespace circuitsweep
