#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "circuitsweep/error.h"

namespace circuitsweep {

inline constexpr std::size_t kMaxJobBytes = 1 << 20;
inline constexpr std::size_t kMaxJobDepth = 16;
inline constexpr std::size_t kMaxJobValues = 1'000'000;  // with aliases expanded

// A path names an environment variable that is not set, although it may be on a cluster's nodes.
struct UnsetVariable : InputError {
  using InputError::InputError;
};

// One value of a job as it was written, with the place for messages. Each accessor throws InputError if
// the value is of another kind.
struct Setting {
  enum class Kind { Null, Text, List, Map };
  struct Source {
    std::string name;              // the job file, or the --set option
    std::filesystem::path folder;  // what paths are relative to; empty if they are already resolved
  };

  Kind kind = Kind::Null;
  std::string key;  // its key in a map; an item of a list has the list's key
  std::string scalar;
  std::vector<Setting> children;
  std::shared_ptr<const Source> source;
  int line = 0;  // from 1; 0 if the source has no lines

  void set_key(const std::string& name);
  std::string origin() const;                         // such as "job.yaml:7"
  std::string message(std::string_view cause) const;  // `cause`, after the origin and the key
  [[noreturn]] void fail(std::string_view cause) const;

  const std::string& text() const;
  bool flag() const;
  std::uint64_t integer(std::uint64_t least, std::uint64_t most) const;
  double number() const;
  std::uint64_t bytes() const;         // 50GB
  std::filesystem::path path() const;  // absolute, with ~ and $VARIABLE expanded
  std::size_t choice(std::span<const std::string_view> names) const;

  std::span<const Setting> items() const;   // a list's items, at least one; or else this value alone
  std::span<const Setting> fields() const;  // a map's values
  void allow_keys(std::span<const std::string_view> keys) const;  // refuses a map with any other
  const Setting* find(std::string_view name) const;               // null if absent
  bool has(std::string_view name) const { return find(name) != nullptr; }
  const Setting& at(std::string_view name) const;
};

Setting parse_yaml(const std::string& text, Setting::Source source, bool has_lines = true);
Setting setting_of(const Json& json, Setting::Source source);

}  // namespace circuitsweep
