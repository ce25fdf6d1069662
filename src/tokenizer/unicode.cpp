#include "tokenizer/unicode.h"

#include <oniguruma.h>
#include <simdjson.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <format>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<std::int32_t>(code)); }

std::string regex_error(int code, OnigErrorInfo* info) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  const int length = onig_error_code_to_str(message.data(), code, info);
  return {message.begin(), message.begin() + length};
}

}  // namespace

Character first_character(std::string_view text) {
  if (text.empty()) return {};
  std::int32_t code = 0;
  const auto bytes = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  if (bytes < 0) return {kReplacement, 1};
  return {static_cast<char32_t>(code), static_cast<std::size_t>(bytes)};
}

Character last_character(std::string_view text) {
  std::size_t start = text.empty() ? 0 : text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return first_character(text.substr(start));
}

bool is_upper(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LU; }
bool is_cased(char32_t code) { return is_upper(code) || category(code) == UTF8PROC_CATEGORY_LL; }

bool is_spaced_letter(char32_t code) {
  constexpr char32_t kThai = 0x0E00;  // Hebrew, Arabic and the scripts of India come before it.
  const bool hangul = code >= 0xAC00 && code <= 0xD7A3;
  return is_cased(code) || hangul || (code < kThai && category(code) == UTF8PROC_CATEGORY_LO);
}

std::size_t valid_utf8_prefix(std::string_view text) {
  if (simdjson::validate_utf8(text)) return text.size();
  std::size_t at = 0;
  while (at < text.size()) {
    const std::size_t bytes = is_ascii(text[at]) ? 1 : first_character(text.substr(at)).bytes;
    if (bytes == 1 && !is_ascii(text[at])) break;
    at += bytes;
  }
  return at;
}

std::string to_utf8(char32_t code) {
  std::array<std::uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<std::int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

std::string nfc(std::string_view text) {
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  std::uint8_t* result = nullptr;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  const auto length = utf8proc_map(bytes_of(text), std::ssize(text), &result, options);
  const std::unique_ptr<std::uint8_t, decltype(&std::free)> owner(result, &std::free);
  if (length < 0) throw InputError(utf8proc_errmsg(length));
  return {result, result + length};
}

Regex::Regex(std::string_view pattern, Syntax syntax) {
  static OnigEncoding encoding = ONIG_ENCODING_UTF8;
  [[maybe_unused]] static const int initialized = onig_initialize(&encoding, 1);
  OnigRegex compiled = nullptr;
  OnigErrorInfo info{};
  const int code =
      onig_new(&compiled, bytes_of(pattern), bytes_of(pattern) + pattern.size(), ONIG_OPTION_NONE, encoding,
               syntax == Syntax::Literal ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_RUBY, &info);
  if (code != ONIG_NORMAL)
    throw InputError(std::format("bad pattern {}: {}", quote(pattern), regex_error(code, &info)));
  compiled_.reset(compiled, onig_free);
}

std::vector<std::pair<std::size_t, std::size_t>> Regex::find_all(std::string_view text) const {
  const std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> region(
      onig_region_new(), [](OnigRegion* owned) { onig_region_free(owned, 1); });
  const std::uint8_t* begin = bytes_of(text);
  const std::uint8_t* end = begin + text.size();
  std::vector<std::pair<std::size_t, std::size_t>> matches;
  for (std::size_t at = 0; at < text.size();) {
    const int code =
        onig_search(compiled_.get(), begin, end, begin + at, end, region.get(), ONIG_OPTION_NONE);
    if (code == ONIG_MISMATCH) break;
    if (code < 0) throw InputError(std::format("the tokenizer's pattern failed: {}", regex_error(code, {})));
    matches.emplace_back(region->beg[0], region->end[0]);
    at = matches.back().second;
    if (region->beg[0] == region->end[0]) at += first_character(text.substr(at)).bytes;
  }
  return matches;
}

}  // namespace circuitsweep
