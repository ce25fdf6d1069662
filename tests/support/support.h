#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/random.h"

namespace circuitsweep::testing {

// A path in the source tree, such as "tests/fixtures/tiny".
std::filesystem::path source_path(std::string_view relative);

// A new folder, removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

// The message of the InputError that `action` throws, or "no error".
std::string input_error(const std::function<void()>& action);

// `bytes` with one or two small edits, for testing a parser on damaged files.
std::string mutated(std::string bytes, Random& random);

}  // namespace circuitsweep::testing
