#include "page/numbers.h"

#include <cmath>
#include <format>

namespace circuitsweep::page {
namespace {

// Uses a true minus sign, and leaves it out if the magnitude was rounded to zero.
std::string signed_text(double value, const std::string& magnitude) {
  if (std::isnan(value)) return "–";
  const std::string digits = std::isinf(value) ? "∞" : magnitude;
  return value < 0 && digits.find_first_not_of("0.") != std::string::npos ? "−" + digits : digits;
}

}  // namespace

std::string decimal(double value, int digits) {
  return signed_text(value, std::format("{:.{}f}", std::abs(value), digits));
}

std::string brief(double value) {
  const double size = std::abs(value);
  return signed_text(value, size >= 999.5 && size < 1e7 ? count_text(size) : std::format("{:.3g}", size));
}

std::string interval(const Estimate& estimate, int digits) {
  return std::isnan(estimate.low) ? ""
                                  : decimal(estimate.low, digits) + " to " + decimal(estimate.high, digits);
}

std::string with_interval(const Estimate& estimate) {
  return decimal(estimate.value) + (std::isnan(estimate.low) ? "" : " (" + interval(estimate) + ")");
}

std::string count_text(double count) {
  std::string text = decimal(count, 0);
  for (auto at = std::ssize(text) - 3; at > 0 && count > 0; at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string counted(double count, std::string_view noun) {
  const std::string number = count_text(count);
  return std::format("{} {}{}", number, noun, number == "1" ? "" : "s");
}

}  // namespace circuitsweep::page
