#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include "results/lock.h"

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
inline constexpr std::string_view kMapTable = "maps.csv";
inline constexpr std::string_view kArrays = "results.h5";
inline constexpr std::string_view kManifest = "manifest.json";
inline constexpr std::string_view kMarkdownReport = "report.md";
inline constexpr std::string_view kHtmlReport = "report.html";
inline constexpr std::array kFiles{kSweep,       kSummary,   kCurves,         kBaselines, kMinimality,
                                   kDifferences, kStability, kOverlap,        kTransfer,  kMapTable,
                                   kArrays,      kManifest,  kMarkdownReport, kHtmlReport};
inline constexpr std::array kReports{kMarkdownReport, kHtmlReport};
inline constexpr std::string_view kCircuitsFolder = "circuits";
inline constexpr std::string_view kInputsFolder = "inputs";    // input_files.h
inline constexpr std::string_view kEarlierFolder = "earlier";  // output_set.h
}  // namespace output

// The files that a sweep resumes from. encoding.h describes the records in `values` and `parts`.
struct StorePaths {
  explicit StorePaths(const std::filesystem::path& out) : root(out / "store") {}

  std::filesystem::path root;
  // A training that has not finished has the file KEY.checkpoint in `scores`.
  std::filesystem::path scores = root / "scores";  // by key: ScoreSource::entries, in kScoreQuantum
  std::filesystem::path values = root / "values";  // a table per batch, with its trials' keys as words
  std::filesystem::path parts = root / "parts";    // units' partial sums, until the whole sum is stored
  std::filesystem::path progress = root / "progress";
  std::filesystem::path cells = root / "cells";
  std::filesystem::path lock = root / "lock";
  std::filesystem::path outputs_lock = root / "outputs-lock";
  std::filesystem::path pending_manifest = root / "pending-manifest.json";  // while the outputs are replaced
};

// One of the array tasks that fill a folder together. A plain run is shard 0 of 1.
struct Shard {
  int index = 0;
  int count = 1;
};

// Makes an output folder and its store. Throws InputError if the folder has output files but no store, or if
// an output is a link, and std::system_error if it cannot be written to.
void make_store(const std::filesystem::path& out);

// Keeps a second run out of an output folder, which only shards may share. Stored results are immutable, so
// they are safe even without the lock.
class FolderLock {
 public:
  // Calls make_store. Throws InputError if another run holds the folder.
  explicit FolderLock(const std::filesystem::path& out, Shard shard = {});

 private:
  FileLock lock_;
};

// Waits until no other shard is writing the folder's outputs or its inputs/.
class OutputsLock {
 public:
  explicit OutputsLock(const std::filesystem::path& out);

 private:
  FileLock lock_;
};

// Whether that shard of a run, or by default any run, holds the folder's lock.
bool folder_in_use(const std::filesystem::path& out, Shard shard = {});

// Removes the partial sums and temporary files from a folder whose sweep is complete.
void remove_leftovers(const std::filesystem::path& out);

}  // namespace circuitsweep
