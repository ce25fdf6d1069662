#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace circuitsweep {

// Writes one whole, timestamped line to stderr. Any thread may call this.
void log_line(std::string_view message);

// Shows progress on stderr: a bar on a terminal, or else a timestamped line every ten seconds. `detail`
// follows the percentage, as in "3 of 40 units, 20 s left".
void show_progress(std::string_view label, double fraction, std::string_view detail);

std::string format_bytes(std::uint64_t bytes);  // "1.5 GB"

}  // namespace circuitsweep
