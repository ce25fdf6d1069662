#include "results/model_notes.h"

#include <fstream>
#include <system_error>

#include "base/files.h"
#include "base/text.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

// Empty if the user has no home.
fs::path model_note(const std::string& weights) {
  if (!is_hex(weights, 32)) return {};
  fs::path state = environment_variable("XDG_STATE_HOME");
  if (!state.is_absolute()) {
    const fs::path home = environment_variable("HOME");
    std::error_code unreachable;
    if (!fs::is_directory(home, unreachable)) return {};
    state = home / ".local/state";
  }
  return state / "circuitsweep/models" / weights;
}

}  // namespace

void note_model_folder(const std::string& weights, const fs::path& folder) {
  const fs::path note = model_note(weights);
  if (note.empty() || noted_model_folder(weights) == folder) return;
  try {
    fs::create_directories(note.parent_path());
    write_file(note, folder.string() + '\n');
  } catch (const std::system_error&) {
    return;  // A compute node's home may be read-only, and `verify` has other places to look.
  }
}

fs::path noted_model_folder(const std::string& weights) {
  std::string folder;
  std::getline(std::ifstream(model_note(weights)), folder);
  return folder;
}

}  // namespace circuitsweep
