#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct re_pattern_buffer;

// Operations on UTF-8 text. Only unicode.cpp uses utf8proc and Oniguruma.
namespace circuitsweep {

struct Character {
  char32_t code = 0;
  std::size_t bytes = 0;
};

// Empty text gives a NUL of 0 bytes. A byte that is not valid UTF-8 gives U+FFFD.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

// Whether `code` is a letter of a script with upper and lower case. Those scripts put spaces between words.
bool is_cased(char32_t code);
bool is_upper(char32_t code);

// Whether `code` is a letter of a script that puts spaces between words, with or without case.
bool is_spaced_letter(char32_t code);

std::size_t valid_utf8_prefix(std::string_view text);  // The length in bytes of the valid start.
std::string to_utf8(char32_t code);
std::string nfc(std::string_view text);

class Regex {
 public:
  enum class Syntax { Ruby, Literal };
  explicit Regex(std::string_view pattern, Syntax syntax = Syntax::Ruby);  // Throws InputError.

  // The begin and end of each match, left to right. `text` must be valid UTF-8.
  std::vector<std::pair<std::size_t, std::size_t>> find_all(std::string_view text) const;

 private:
  std::shared_ptr<re_pattern_buffer> compiled_;
};

}  // namespace circuitsweep
