#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/descriptor.h"

// What lies where in an output folder (docs/results.md), and who may write there.
namespace circuitsweep {

// The names of the files that a finished run writes.
namespace output {
inline constexpr std::string_view kSweep = "sweep.csv";
inline constexpr std::string_view kSummary = "summary.csv";
inline constexpr std::string_view kCurves = "curves.csv";
inline constexpr std::string_view kBaselines = "baselines.csv";
inline constexpr std::string_view kMinimality = "minimality.csv";
inline constexpr std::string_view kDifferences = "differences.csv";
inline constexpr std::string_view kStability = "stability.csv";
inline constexpr std::string_view kOverlap = "overlap.csv";
inline constexpr std::string_view kTransfer = "transfer.csv";
inline constexpr std::string_view kArrays = "results.h5";
inline constexpr std::string_view kManifest = "manifest.json";
inline constexpr std::string_view kMarkdownReport = "report.md";
inline constexpr std::string_view kHtmlReport = "report.html";
inline constexpr std::array kFiles{kSweep,       kSummary,        kCurves,    kBaselines, kMinimality,
                                   kDifferences, kStability,      kOverlap,   kTransfer,  kArrays,
                                   kManifest,    kMarkdownReport, kHtmlReport};
inline constexpr std::array kReports{kMarkdownReport, kHtmlReport};
inline constexpr std::string_view kCircuitsFolder = "circuits";
inline constexpr std::string_view kInputsFolder = "inputs";    // input_files.h
inline constexpr std::string_view kEarlierFolder = "earlier";  // output_set.h
}  // namespace output

// The files that a sweep resumes from. encoding.h describes the records in `values` and `parts`.
struct StorePaths {
  explicit StorePaths(const std::filesystem::path& out) : root(out / "store") {}

  std::filesystem::path root;
  std::filesystem::path scores = root / "scores";  // by key: [sources, destinations], in kScoreQuantum
  std::filesystem::path values = root / "values";  // a table per batch, with its trials' keys as words
  std::filesystem::path parts = root / "parts";    // units' partial sums, until the whole sum is stored
  std::filesystem::path progress = root / "progress";
  std::filesystem::path cells = root / "cells";
  std::filesystem::path lock = root / "lock";
  std::filesystem::path outputs_lock = root / "outputs-lock";
  std::filesystem::path pending_manifest = root / "pending-manifest.json";  // while the outputs are replaced
};

enum class LockMode { Exclusive, Shared };  // the shards of one job share the lock

// Keeps a second run out of an output folder, if the file system has locks. Stored results are immutable, so
// they are safe even without it. The kernel releases the lock when the process ends, however it ends.
class FolderLock {
 public:
  // Makes the folder. Throws InputError if another run holds it, if it has output files but no store, or if
  // an output is a link.
  FolderLock(const std::filesystem::path& out, LockMode mode);

 private:
  Descriptor file_;
};

// Waits until no other shard is writing the folder's outputs or its inputs/, if the file system has locks.
class OutputsLock {
 public:
  explicit OutputsLock(const std::filesystem::path& out);

 private:
  Descriptor file_;
};

// Whether a run holds the folder's lock; none if the file system cannot tell.
std::optional<bool> folder_in_use(const std::filesystem::path& out);

// Removes the partial sums and temporary files from a folder whose sweep is complete.
void remove_leftovers(const std::filesystem::path& out);

}  // namespace circuitsweep
