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

  // Records a row's first fault.
  void add(std::size_t row, std::string_view origin, std::string_view message) {
    if (!rows_.insert(row).second || rows_.size() > kListed) return;
    list_ += std::format("\n  {}: {}", origin, message == last_ ? "the same" : message);
    last_ = message;
  }

  std::size_t size() const { return rows_.size(); }

  // `can_drop` says that `invalid: drop` would get past these rows and leave others.
  void throw_if_any(std::string_view subject, bool can_drop) const {
    const std::size_t count = rows_.size();
    if (count == 0) return;
    throw InputError(std::format("{}: {} bad row{}:{}{}{}", subject, count, count == 1 ? "" : "s", list_,
                                 count > kListed ? std::format("\n  and {} more", count - kListed) : "",
                                 can_drop ? "\n`invalid: drop` leaves out such rows" : ""));
  }

 private:
  std::set<std::size_t> rows_;
  std::string list_;
  std::string last_;  // the message of the last row listed
};

}  // namespace circuitsweep
