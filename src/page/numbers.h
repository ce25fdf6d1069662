#pragma once

#include <string>
#include <string_view>

#include "stats/bootstrap.h"

// Numbers as the report prints them.
namespace circuitsweep::page {

std::string decimal(double value, int digits = 3);  // "−0.250"; a dash for NaN
std::string brief(double value);                    // three significant digits, or a whole number
std::string interval(const Estimate& estimate, int digits = 3);  // "0.791 to 0.872", or empty
std::string with_interval(const Estimate& estimate);             // "0.834 (0.791 to 0.872)"
std::string count_text(double count);                            // "32,491"; a mean over seeds is rounded
std::string counted(double count, std::string_view noun);        // "1 seed", "3 seeds"

}  // namespace circuitsweep::page
