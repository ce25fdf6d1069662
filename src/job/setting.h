#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace circuitsweep {

inline constexpr std::size_t kMaxJobBytes = 1 << 20;
inline constexpr std::size_t kMaxJobDepth = 16;
inline constexpr std::size_t kMaxJobValues = 1'000'000;  // with aliases expanded

// One value of a job as it was written, with the place for messages. Each accessor throws InputError where
// the value is of another kind.
struct Setting {
  enum class Kind { Null, Text, List, Map };
  struct Source {
    std::string name;              // the job file, or the --set option
    std::filesystem::path folder;  // what paths are relative to; empty where they are already resolved
  };

  Kind kind = Kind::Null;
  std::string key;  // its own in a map, or else its list's
  std::string scalar;
  std::vector<Setting> children;
  std::shared_ptr<const Source> source;
  int line = 0;  // from 1; 0 where the source has no lines

  std::string origin() const;
  [[noreturn]] void fail(std::string_view cause) const;

  const std::string& text() const;
  bool flag() const;
  std::uint64_t integer(std::uint64_t least, std::uint64_t most) const;
  double number() const;
  std::uint64_t bytes() const;         // 50GB
  std::filesystem::path path() const;  // absolute, with ~ and $VARIABLE expanded
  std::size_t choice(std::span<const std::string_view> names) const;

  std::span<const Setting> items() const;   // a list's, which may not be empty, or else this one value
  std::span<const Setting> fields() const;  // a map's
  void allow_keys(std::initializer_list<std::string_view> keys) const;  // refuses a map with any other
  const Setting* find(std::string_view name) const;                     // null where absent
  const Setting& at(std::string_view name) const;
};

Setting parse_yaml(const std::string& text, Setting::Source source, bool has_lines = true);
Setting setting_of(const Json& json, Setting::Source source);

// Applies KEY=VALUE. KEY is dotted; in a list it picks an entry by its name or its index from 0.
void apply_override(Setting& job, const std::string& assignment);

}  // namespace circuitsweep
