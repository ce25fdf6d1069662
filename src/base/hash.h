#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

struct XXH3_state_s;

namespace circuitsweep {

// The XXH3-128 hash of a sequence of values. Each string and vector is hashed after its length, so that
// different sequences never give the same bytes.
class Hasher {
 public:
  Hasher();

  Hasher& add_bytes(std::span<const std::byte> bytes);
  Hasher& add_file(const std::filesystem::path& path);
  Hasher& add(std::string_view text) { return add(text.size()).add_bytes(std::as_bytes(std::span(text))); }

  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  Hasher& add(T value) {
    return add_bytes(std::as_bytes(std::span(&value, 1)));
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  Hasher& add(const std::vector<T>& values) {
    return add(values.size()).add_bytes(std::as_bytes(std::span(values)));
  }

  std::string hex() const;     // The hash as 32 hexadecimal digits.
  std::uint64_t seed() const;  // The low 64 bits of the hash.

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };
  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace circuitsweep
