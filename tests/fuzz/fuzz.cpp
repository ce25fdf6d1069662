// usage: fuzz TARGET CORPUS [LIBFUZZER_OPTION...]
// Puts the target's seeds in the folder CORPUS, and runs libFuzzer on it (docs/limits.md).

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <format>
#include <print>

#include "base/files.h"
#include "fuzz/targets.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

void (*parse)(std::string_view) = nullptr;

void choose(std::string_view name, const std::filesystem::path& corpus) {
  const std::vector<FuzzTarget> targets = fuzz_targets();
  const auto target = std::ranges::find(targets, name, &FuzzTarget::name);
  if (target == targets.end()) {
    std::print(stderr, "usage: fuzz TARGET CORPUS [LIBFUZZER_OPTION...], where TARGET is one of:\n");
    for (const FuzzTarget& each : targets) std::print(stderr, "  {}\n", each.name);
    std::_Exit(2);
  }
  parse = target->parse;
  if (std::filesystem::is_regular_file(corpus)) return;  // one input, to run again
  std::filesystem::create_directories(corpus);
  for (std::size_t seed = 0; seed < target->seeds.size(); ++seed)
    write_file(corpus / std::format("seed-{}", seed), target->seeds[seed]);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): libFuzzer calls these
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  char** words = *argv;
  choose(*argc > 2 ? words[1] : "", *argc > 2 ? words[2] : "");
  words[1] = words[0];
  *argv = words + 1;
  --*argc;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  input_error([&] { parse({reinterpret_cast<const char*>(bytes), size}); });
  return 0;
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace circuitsweep::testing
