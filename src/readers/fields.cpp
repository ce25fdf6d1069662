#include "readers/fields.h"

#include <cmath>
#include <format>
#include <limits>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {

std::string column_key(std::string_view name) {
  std::string key = lower_case(trim(name));
  for (char& c : key) c = c == ' ' || c == '-' ? '_' : c;
  return key;
}

const Json* find_column(const Json& fields, std::string_view name) {
  if (const auto whole = fields.find(column_key(name)); whole != fields.end()) return &*whole;
  const Json* value = &fields;
  for (std::size_t start = 0; start <= name.size();) {
    const std::string_view part = name.substr(start, name.find('.', start) - start);
    const auto found = value->find(start == 0 ? column_key(part) : std::string(part));
    if (found == value->end()) return nullptr;
    value = &*found;
    start += part.size() + 1;
  }
  return value;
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
