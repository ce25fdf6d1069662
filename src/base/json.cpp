#include "base/json.h"

#include <format>

#include "base/files.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

// The library parses without recursion, but recurses to copy or print a value, so depth must be limited. Its
// callback interface could count depth too, but at a cost that is quadratic in the size of an object.
bool too_deep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string && c == '\\') {
      ++i;
    } else if (c == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
      if (depth > kMaxJsonDepth) return true;
    }
  }
  return false;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  if (too_deep(text))
    throw InputError(std::format("{}: nested deeper than the limit of {}", origin, kMaxJsonDepth));
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    throw InputError(std::format("{}: {}", origin, syntax_fault(error)));
  }
}

Json read_json(const std::filesystem::path& path, std::size_t byte_limit) {
  return parse_json(read_file(path, byte_limit), path.string());
}

std::string syntax_fault(const Json::exception& error) {
  const std::string_view message = error.what();  // "[json.exception.kind.id] cause"
  return std::format("not valid JSON: {:.300}", message.substr(message.find(']') + 2));
}

}  // namespace circuitsweep
