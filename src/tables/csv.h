#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace circuitsweep {

using Fields = std::vector<std::string>;

std::string number_field(std::optional<double> value);  // nine digits; empty for none or NaN

// Puts an apostrophe before text that a spreadsheet would run as a formula.
std::string text_field(std::string text);

std::string csv_line(const Fields& fields);

// The rows of a table that csv_line wrote, header first. Throws InputError.
std::vector<Fields> read_table(const std::filesystem::path& path);
void read_table(const std::filesystem::path& path, const std::function<void(Fields row)>& visit);

}  // namespace circuitsweep
