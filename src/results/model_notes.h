#pragma once

#include <filesystem>
#include <string>

// Remembers from which folder this user last ran some weights, which are named by their hash. The notes are
// in $XDG_STATE_HOME, because an output folder is shared and must hold no absolute path.
namespace circuitsweep {

// Does nothing if the user has no home, or if it cannot be written to.
void note_model_folder(const std::string& weights, const std::filesystem::path& folder);

// Empty if there is no note.
std::filesystem::path noted_model_folder(const std::string& weights);

}  // namespace circuitsweep
