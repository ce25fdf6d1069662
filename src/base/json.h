#pragma once

#include <cstddef>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace circuitsweep {

using Json = nlohmann::json;

inline constexpr int kMaxJsonDepth = 64;

// Bad syntax or nesting beyond kMaxJsonDepth throws an InputError whose message starts with `origin`.
Json parse_json(std::string_view text, std::string_view origin);
Json read_json(const std::filesystem::path& path, std::size_t byte_limit);

std::string syntax_fault(const Json::exception& error);  // "not valid JSON: " and the parser's reason

}  // namespace circuitsweep
