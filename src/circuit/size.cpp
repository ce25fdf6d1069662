#include "circuit/size.h"

#include <algorithm>
#include <array>
#include <format>
#include <optional>
#include <ranges>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kDecimals = 7;
constexpr std::uint64_t kWhole = 1'000'000'000;  // 100% with that many decimals

std::optional<std::uint64_t> billionths(std::string_view percent) {
  while (percent.ends_with(' ')) percent.remove_suffix(1);
  const std::string_view whole = percent.substr(0, percent.find('.'));
  const std::string_view decimals = percent.substr(std::min(whole.size() + 1, percent.size()));
  if (decimals.size() > kDecimals || (whole.empty() && decimals.empty())) return std::nullopt;
  const auto value = parse_number<std::uint64_t>(std::format("{}{:0<{}}", whole, decimals, kDecimals));
  return value > kWhole ? std::nullopt : value;
}

}  // namespace

Size Size::parse(std::string_view text, std::string_view origin) {
  Size size;
  size.text_ = text;
  if (text == "smallest") {
    size.kind_ = Kind::Smallest;
    return size;
  }
  const bool percentage = text.ends_with('%');
  size.kind_ = percentage ? Kind::Percentage : Kind::Count;
  const auto units =
      percentage ? billionths(text.substr(0, text.size() - 1)) : parse_number<std::uint64_t>(text);
  // In YAML, [1,000] is the two sizes 1 and 000.
  if (!units || (!percentage && text.size() > 1 && text.starts_with('0'))) {
    throw InputError(std::format(
        "{}: the size {} is neither a count, such as 100, nor a percentage up to 100% with at most "
        "{} decimals, such as 0.5%, nor `smallest`",
        origin, quote(text), kDecimals));
  }
  size.units_ = *units;
  return size;
}

Size Size::of_tau(double tau) {
  Size size;
  size.text_ = "tau=" + shortest_text(tau);
  size.kind_ = Kind::Tau;
  size.units_ = std::bit_cast<std::uint64_t>(tau);
  return size;
}

std::vector<Size> Size::mib() {
  constexpr std::array kTexts{"0.1%", "0.2%", "0.5%", "1%", "2%", "5%", "10%", "20%", "50%", "100%"};
  return {std::from_range, kTexts | std::views::transform([](auto text) { return parse(text, "mib"); })};
}

std::size_t Size::count(std::size_t total, std::string_view origin) const {
  // Neither product overflows.
  if (kind_ == Kind::Percentage) return total / kWhole * units_ + total % kWhole * units_ / kWhole;
  if (units_ > total) {
    throw InputError(
        std::format("{}: the size {} is above the {} that there are to choose from; 100% takes all", origin,
                    text_, total));
  }
  return units_;
}

double Size::fraction(std::size_t total) const {
  return static_cast<double>(units_) / static_cast<double>(kind_ == Kind::Percentage ? kWhole : total);
}

}  // namespace circuitsweep
