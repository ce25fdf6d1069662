#include "tables/csv.h"

#include <algorithm>
#include <format>
#include <utility>

#include "base/files.h"
#include "circuitsweep/error.h"
#include "readers/csv.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kMaxTableBytes = std::size_t{8} << 30;

}  // namespace

std::string guard_formula(std::string text) {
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

void read_table(const std::filesystem::path& path, const std::function<void(Fields line)>& visit) {
  const std::string text = read_file(path, kMaxTableBytes);
  std::size_t width = 0;
  try {
    read_csv(text, ',', 1, [&](Fields fields, std::int64_t line) {
      if (width == 0) width = fields.size();
      if (fields.size() != width)
        throw InputError(std::format("line {} has {} fields, not {}", line, fields.size(), width));
      visit(std::move(fields));
    });
    if (width == 0) throw InputError("is empty");
  } catch (const InputError& error) {
    throw InputError(std::format("{}: {}", path.string(), error.what()));
  }
}

std::vector<Fields> read_table(const std::filesystem::path& path) {
  std::vector<Fields> rows;
  read_table(path, [&](Fields row) { rows.push_back(std::move(row)); });
  return rows;
}

std::vector<std::size_t> find_columns(const Fields& header, const Fields& names) {
  std::vector<std::size_t> places;
  for (const std::string& name : names) {
    places.push_back(std::ranges::find(header, name) - header.begin());
    if (places.back() == header.size()) throw InputError(std::format("has no column `{}`", name));
  }
  return places;
}

}  // namespace circuitsweep
