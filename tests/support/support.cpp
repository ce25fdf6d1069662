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
  fs::remove(file);  // truncating would make some file systems write it out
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

std::string mutated(std::string bytes, Random& random) {
  constexpr std::string_view kSyntax = "{}[]\",:\\*&!$-?%@ \n\t";
  for (std::size_t edits = 1 + random.below(2); edits > 0 && !bytes.empty(); --edits) {
    // Half fall near the start, where a file has its settings.
    const std::size_t at = random.below(random.below(2) == 0 ? bytes.size() : 1 + random.below(bytes.size()));
    const std::size_t kind = random.below(5);
    if (kind == 0) bytes[at] = static_cast<char>(random.next());
    if (kind == 1) bytes[at] = static_cast<char>('0' + random.below(10));
    if (kind == 2) bytes.erase(at, 1 + random.below(8));
    if (kind == 3) bytes.insert(at, bytes.substr(random.below(bytes.size()), 1 + random.below(8)));
    if (kind == 4) bytes.replace(at, random.below(4), 1, kSyntax[random.below(kSyntax.size())]);
  }
  return bytes;
}

}  // namespace circuitsweep::testing
