#pragma once

#include <string>
#include <string_view>

// Makes a user's text harmless. Each function gives one line of valid UTF-8.
namespace circuitsweep::page {

std::string escape_markup(std::string_view text);  // for HTML and SVG, in an element or a quoted attribute
std::string escape_markdown(std::string_view text);

}  // namespace circuitsweep::page
