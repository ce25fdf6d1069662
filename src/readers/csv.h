#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace circuitsweep {

using Cells = std::vector<std::string>;

std::int64_t count_line_breaks(std::string_view text);  // Each is LF, CRLF, or CR alone.

// Visits every row that is not blank, with the line on which it starts; `text` starts on `line`. Quoting
// follows RFC 4180, except that a quote inside an unquoted cell is plain text. Bad quoting throws InputError.
void read_csv(std::string_view text, char delimiter, std::int64_t line,
              const std::function<void(Cells cells, std::int64_t line)>& visit);

}  // namespace circuitsweep
