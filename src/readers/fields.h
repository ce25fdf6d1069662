#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

// Finds and reads the values in a record of a data file. `field` names the value in error messages.
namespace circuitsweep {

// A column's name, trimmed, in lower case, and with underscores for spaces and hyphens.
std::string column_key(std::string_view name);

// Adds a column under its key. A key that two columns have is refused only when it is looked up.
void add_column(Json& fields, const std::string& key, Json value);

// The value of a column, or null if there is no such column. The name of a nested column is dotted.
const Json* find_column(const Json& fields, std::string_view name);

std::string column_list(const Json& fields);  // The columns' names, quoted and dotted, for a message.

std::string plain(const Json& value);  // A string as it is, and any other value as JSON.

// Parses the JSON in a CSV cell. It may have Python's single quotes, as pandas writes it.
Json parse_cell(const std::string& cell, std::string_view field);

// Reads a whole number from 0 up, from a number or text. pandas writes 7.0 for 7 if a column has a gap.
int whole_number(const Json& value, std::string_view field);

}  // namespace circuitsweep
