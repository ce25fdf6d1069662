#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace circuitsweep {

// One whole, timestamped line on stderr. Safe from any thread.
void log_line(std::string_view message);

// Progress on stderr: a bar on a terminal, and a timestamped line now and then in a log.
// `detail` follows the percentage, as in "3 of 40 units, 20 s left".
void show_progress(std::string_view label, double fraction, std::string_view detail);

std::string format_bytes(std::uint64_t bytes);  // "1.5 GB"

}  // namespace circuitsweep
