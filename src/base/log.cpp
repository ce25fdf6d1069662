#include "base/log.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <format>
#include <mutex>

namespace circuitsweep {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::string_view kClearLine = "\r\033[K";

bool on_terminal() { return ::isatty(STDERR_FILENO) != 0; }

// One write keeps ranks from splitting each other's lines. It may fail: a full disk must not end a sweep.
void put(const std::string& text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

}  // namespace

void log_line(std::string_view message) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  put(std::format("{}{:%FT%TZ} {}\n", on_terminal() ? kClearLine : "", now, message));
}

void show_progress(std::string_view label, double fraction, std::string_view detail) {
  static std::mutex mutex;
  static std::string last_label;
  static Clock::time_point last_time;
  const std::scoped_lock lock(mutex);
  const bool done = fraction >= 1;
  const auto interval = std::chrono::milliseconds(on_terminal() ? 100 : 10'000);
  if (!done && label == last_label && Clock::now() - last_time < interval) return;
  last_label = label;
  last_time = Clock::now();

  const int percent = static_cast<int>(100 * std::clamp(fraction, 0.0, 1.0));
  if (on_terminal()) {
    put(std::format("{}{} [{:<20}] {:3}% {}{}", kClearLine, label, std::string(percent / 5, '#'), percent,
                    detail, done ? "\n" : ""));
  } else {
    log_line(std::format("{}: {}%, {}", label, percent, detail));
  }
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1000) return std::format("{} B", bytes);
  constexpr std::array kUnits{"kB", "MB", "GB", "TB", "PB"};
  double value = static_cast<double>(bytes) / 1000;
  std::size_t unit = 0;
  for (; value >= 1000 && unit + 1 < kUnits.size(); ++unit) value /= 1000;
  return std::format("{:.1f} {}", value, kUnits[unit]);
}

}  // namespace circuitsweep
