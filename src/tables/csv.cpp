#include "tables/csv.h"

#include <algorithm>
#include <format>
#include <utility>

#include "base/files.h"
#include "plan/labels.h"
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

void read_table(const std::filesystem::path& path,
                const std::function<void(Fields header, std::size_t max_rows)>& visit_header,
                const std::function<void(Fields row)>& visit_row) {
  const std::string text = read_file(path, kMaxTableBytes);
  const std::size_t lines = std::ranges::count(text, '\n');
  std::size_t width = 0;
  with_origin(path.string(), [&] {
    read_csv(text, ',', 1, [&](Fields fields, std::int64_t line) {
      if (width == 0) {
        width = fields.size();
        visit_header(std::move(fields), std::min(lines, text.size() / width));  // lines may be blank
      } else if (fields.size() == width) {
        visit_row(std::move(fields));
      } else {
        throw InputError(std::format("line {} has {} fields, not {}", line, fields.size(), width));
      }
    });
    if (width == 0) throw InputError("is empty");
  });
}

std::vector<Fields> read_table(const std::filesystem::path& path) {
  std::vector<Fields> lines;
  const auto add = [&](Fields line) { lines.push_back(std::move(line)); };
  read_table(path, [&](Fields header, std::size_t) { add(std::move(header)); }, add);
  return lines;
}

std::vector<std::size_t> find_columns(std::string_view file, const Fields& header, const Fields& names) {
  Fields required = is_study_table(file) ? Fields() : Fields{"score", "verdict"};
  for (const std::string& label : column_names<CellLabels>())
    required.insert(required.end(), {label, label + "_a", label + "_b"});
  std::vector<std::size_t> places;
  for (const std::string& name : names) {
    places.push_back(std::ranges::find(header, name) - header.begin());
    if (places.back() == header.size() && std::ranges::contains(required, name))
      throw InputError(std::format("has no column `{}`", name));
  }
  return places;
}

}  // namespace circuitsweep
