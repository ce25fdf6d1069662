#include "page/escape.h"

#include <algorithm>
#include <cctype>
#include <format>

#include "base/text.h"
#include "tokenizer/unicode.h"

namespace circuitsweep::page {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

bool is_alphanumeric(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0; }

// Replaces what XML does not allow: invalid UTF-8, control characters, U+FFFE and U+FFFF.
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
      return std::string_view("\\`*[]<>|~&$#@").contains(line[at]);
  }
}

}  // namespace

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char byte : printable(text)) {
    const bool is_markup = std::string_view("&<>\"'").contains(byte);
    escaped += is_markup ? std::format("&#{};", static_cast<int>(byte)) : std::string(1, byte);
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
