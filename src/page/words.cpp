#include "page/words.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <format>
#include <vector>

#include "base/text.h"
#include "tables/display.h"
#include "tokenizer/unicode.h"

namespace circuitsweep::page {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

// With a true minus sign, and none before a zero.
std::string signed_text(double value, const std::string& magnitude) {
  if (std::isnan(value)) return "–";
  const std::string digits = std::isinf(value) ? "∞" : magnitude;
  return value < 0 && digits.find_first_not_of("0.") != std::string::npos ? "−" + digits : digits;
}

bool is_alphanumeric(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0; }

// XML allows no control characters, nor U+FFFE and U+FFFF.
std::string printable(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    const std::size_t valid = valid_utf8_prefix(text);
    line.append(text.substr(0, valid)).append(valid < text.size() ? kReplacement : "");
    text.remove_prefix(std::min(valid + 1, text.size()));
  }
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, ' ');
  return replace_all(replace_all(line, "\xef\xbf\xbe", kReplacement), "\xef\xbf\xbf", kReplacement);
}

// Whether Markdown could read line[at] as markup, or as part of a link.
bool is_markdown_mark(std::string_view line, std::size_t at) {
  const std::string_view before = line.substr(0, at);
  const std::string_view after = line.substr(at + 1);
  const bool space_follows = after.empty() || after.front() == ' ';
  const bool numbered =
      space_follows && at > 0 && before.find_first_not_of("0123456789") == std::string::npos;
  switch (line[at]) {
    case '_':
      return at == 0 || space_follows || !is_alphanumeric(before.back()) || !is_alphanumeric(after.front());
    case '-':
    case '+':
    case '=':
      return at == 0;
    case '.':
      return numbered || before.ends_with("www");
    case ')':
      return numbered;
    case ':':
      return !space_follows;
    default:
      return std::string_view("\\`*[]<>|~&$#@").find(line[at]) != std::string::npos;
  }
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

std::string shortened(std::string_view text, std::size_t most) {
  std::vector<std::size_t> starts;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (starts_character(text[at])) starts.push_back(at);
  }
  if (starts.size() <= most) return std::string(text);
  const std::size_t head = most / 3;  // names of checkpoints differ at the end
  return std::format("{}…{}", text.substr(0, starts[head]),
                     text.substr(starts[starts.size() - (most - head - 1)]));
}

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char byte : printable(text)) {
    if (std::string_view("&<>\"'").find(byte) == std::string::npos) {
      escaped += byte;
    } else {
      escaped += std::format("&#{};", static_cast<int>(byte));
    }
  }
  return escaped;
}

std::string escape_markdown(std::string_view text) {
  const std::string line(trim(printable(text)));
  std::string escaped;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (is_markdown_mark(line, at)) escaped += '\\';
    escaped += line[at];
  }
  return escaped;
}

}  // namespace circuitsweep::page
