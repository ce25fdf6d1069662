#include "report/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/files.h"
#include "circuitsweep/error.h"
#include "data/tables.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kMaxTableBytes = std::size_t{8} << 30;

}  // namespace

std::string number_field(std::optional<double> value) {
  return value && !std::isnan(*value) ? fmt::format("{:.9g}", *value + 0.0) : "";  // -0 + 0 is 0
}

std::string text_field(std::string text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && text.find_first_of("=+-@") == first) text.insert(0, 1, '\'');
  return text;
}

std::string csv_line(const Fields& fields) {
  std::string line;
  for (const std::string& field : fields) {
    // Some spreadsheets split at semicolons or tabs as well.
    const bool quoted = field.find_first_of(",;\t\"\r\n") != std::string::npos;
    if (quoted) line += '"';
    for (const char character : field) line.append(character == '"' ? 2 : 1, character);
    line += quoted ? "\"," : ",";
  }
  line.back() = '\n';
  return line;
}

std::vector<Fields> read_table(const std::filesystem::path& path) {
  const std::string text = read_file(path, kMaxTableBytes);
  std::vector<Fields> rows;
  try {
    read_csv(text, ',', 1, [&](Fields fields, std::int64_t line) {
      if (!rows.empty() && fields.size() != rows.front().size()) {
        throw InputError(
            fmt::format("line {} has {} fields, not {}", line, fields.size(), rows.front().size()));
      }
      rows.push_back(std::move(fields));
    });
    if (rows.empty()) throw InputError("is empty");
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
  return rows;
}

std::string aligned(const std::vector<Fields>& rows) {
  const auto width = [](const std::string& text) {  // in UTF-8 characters
    return static_cast<std::size_t>(
        std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
  };
  std::vector<std::size_t> widths;
  for (const Fields& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width(row[i]));
  }
  std::string text;
  for (const Fields& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] - width(row[i]) + 2, ' ');
    std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace circuitsweep
