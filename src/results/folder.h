#pragma once

#include <filesystem>
#include <optional>

#include "base/descriptor.h"
#include "results/results.h"

namespace circuitsweep {

// Keeps a second run out of an output folder, where the file system has locks. The stored results do not
// rest on it: they are immutable. The kernel lets go when the process ends, however it does.
class FolderLock {
 public:
  // Makes the folder. Array tasks hold it `shared`. Throws InputError where another run holds it, or the
  // folder has tables that are not from a store in it.
  FolderLock(const std::filesystem::path& out, bool shared);

 private:
  Descriptor file_;
};

// Whether a run holds the folder; none where the file system cannot tell.
std::optional<bool> folder_in_use(const std::filesystem::path& out);

// Throws InputError where the folder holds one of the plan's cells, computed from other inputs.
void check_stored_cells(const Plan& plan, const Results& results, const std::filesystem::path& out);

// Records the inputs of the plan's cells, beside those of the folder's earlier cells.
void claim_cells(const Plan& plan, const std::filesystem::path& out);

// Removes units' shares and temporary files. For a folder whose sweep is complete.
void remove_leftovers(const std::filesystem::path& out);

}  // namespace circuitsweep
