#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

// An output folder's tables, results.h5, circuits and manifest change as one set. A new set is written aside
// and then moved in, and the folder has no manifest while that goes on, so nothing reads a mixture. A set
// that holds anything which the new one would lose is first copied to earlier/N.
namespace circuitsweep {

using OutputNames = std::vector<std::string>;          // paths within an output folder
using Checksums = std::map<std::string, std::string>;  // by such a path

// A new folder within `parent`, which is removed with this object unless it has been renamed.
class StagingFolder {
 public:
  explicit StagingFolder(const std::filesystem::path& parent);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// The files of the set that the folder holds, less the manifest and the reports. Users' files are left out.
OutputNames outputs_in(const std::filesystem::path& folder);
// The checksum of a text file does not depend on its line ends, which git may change.
Checksums checksums_of(const std::filesystem::path& folder, const OutputNames& names);

// Throws InputError if an output's name is taken by a link or by anything else that is not a plain file.
void check_no_links(const std::filesystem::path& out);

// Replaces the set in `out` by the one in `staged`, and removes the reports of the replaced set.
void swap_outputs(const std::filesystem::path& staged, const std::filesystem::path& out);
bool swap_was_cut_short(const std::filesystem::path& out);

void copy_outputs(const std::filesystem::path& from, const std::filesystem::path& to,
                  const OutputNames& names);

// Renames `staged` to the next free earlier/N in `out`, and returns that.
std::filesystem::path keep_as_earlier(const std::filesystem::path& staged, const std::filesystem::path& out);
// Copies some files of `out` to the next free earlier/N, and returns that.
std::filesystem::path keep_files(const std::filesystem::path& out, const OutputNames& names);
std::vector<std::filesystem::path> earlier_folders(const std::filesystem::path& out);  // the latest first

}  // namespace circuitsweep
