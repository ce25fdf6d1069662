#include "base/python_json.h"

#include <array>
#include <string_view>

namespace circuitsweep {

std::string without_bare_words(std::string text) {
  constexpr std::array<std::string_view, 3> kWords{"NaN", "Infinity", "-Infinity"};
  std::string result;
  std::size_t copied = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (in_string || (c != 'N' && c != 'I' && c != '-')) continue;
    for (const std::string_view word : kWords) {
      if (text.compare(i, word.size(), word) != 0) continue;
      result.append(text, copied, i - copied).append("null");
      copied = i + word.size();
      i = copied - 1;
    }
  }
  if (copied == 0) return text;
  result.append(text, copied);
  return result;
}

}  // namespace circuitsweep
