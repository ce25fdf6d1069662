#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

// Finds and reads the values in one record of a data file. `field` is for the message of an InputError.
namespace circuitsweep {

// A column's name without its case and padding, and with underscores for spaces and hyphens.
std::string column_key(std::string_view name);

// The value of a column, dotted where it is nested; nullptr where there is no such column.
const Json* find_column(const Json& fields, std::string_view name);

std::string plain(const Json& value);  // text as it is, and anything else as JSON

// The JSON in a CSV cell, which pandas writes with Python's quotes.
Json parse_cell(const std::string& cell, std::string_view field);

// From 0, as a number or as text. pandas writes 7.0 for 7 in a column that has a gap.
int whole_number(const Json& value, std::string_view field);

}  // namespace circuitsweep
