#include "readers/fields.h"

#include <cmath>
#include <format>
#include <limits>
#include <utility>
#include <vector>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kListedColumns = 60;

const Json* unless_repeated(const Json& value, std::string_view name) {
  if (value.is_discarded()) throw InputError(std::format("two columns are called {}", quote(name)));
  return &value;
}

void add_column_names(const Json& fields, const std::string& prefix, std::vector<std::string>& names) {
  for (const auto& [key, value] : fields.items()) {
    if (value.is_object() && !value.empty()) {
      add_column_names(value, prefix + key + '.', names);
    } else if (!key.empty()) {
      names.push_back(quote(prefix + key));
    }
  }
}

}  // namespace

std::string column_key(std::string_view name) {
  std::string key = lower_case(trim(name));
  for (char& c : key) c = c == ' ' || c == '-' ? '_' : c;
  return key;
}

void add_column(Json& fields, const std::string& key, Json value) {
  const auto [column, is_new] = fields.emplace(key, std::move(value));
  if (!is_new) *column = Json(Json::value_t::discarded);
}

const Json* find_column(const Json& fields, std::string_view name) {
  if (const auto whole = fields.find(column_key(name)); whole != fields.end())
    return unless_repeated(*whole, name);
  const Json* value = &fields;
  for (std::size_t start = 0; start <= name.size();) {
    const std::string_view part = name.substr(start, name.find('.', start) - start);
    const auto found = value->find(start == 0 ? column_key(part) : std::string(part));
    if (found == value->end()) return nullptr;
    value = unless_repeated(*found, part);
    start += part.size() + 1;
  }
  return value;
}

std::string column_list(const Json& fields) {
  std::vector<std::string> names;
  add_column_names(fields, "", names);
  return join(names | std::views::take(kListedColumns), ", ") +
         (names.size() > kListedColumns ? ", ..." : "");
}

std::string plain(const Json& value) {
  return value.is_string() ? value.get<std::string>()
                           : value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parse_cell(const std::string& cell, std::string_view field) {
  const bool python = cell.find_first_of("\"\\") == std::string::npos;
  return parse_json(python ? replace_all(cell, "'", "\"") : cell, std::format("`{}` {}", field, quote(cell)));
}

int whole_number(const Json& value, std::string_view field) {
  const Json parsed = value.is_string() ? Json::parse(plain(value).substr(0, 32), nullptr, false) : Json();
  const Json& json = value.is_string() ? parsed : value;
  const double number = json.is_number() ? json.get<double>() : -1;
  if (number >= 0 && number <= std::numeric_limits<int>::max() && number == std::floor(number))
    return static_cast<int>(number);
  throw InputError(std::format("`{}` needs whole numbers from 0, not {}", field, quote(plain(value))));
}

}  // namespace circuitsweep
