#include "support/support.h"

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "circuitsweep/error.h"

namespace circuitsweep::testing {
namespace fs = std::filesystem;

fs::path source_path(std::string_view relative) {
  const char* moved = std::getenv("CIRCUITSWEEP_SOURCE_DIR");  // for tests built on another machine
  return fs::path(moved != nullptr ? moved : CIRCUITSWEEP_SOURCE_DIR) / relative;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = fs::temp_directory_path() / "circuitsweep-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string input_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace circuitsweep::testing
