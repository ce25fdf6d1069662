#pragma once

#include <filesystem>

#include "base/json.h"
#include "plan/plan.h"
#include "run/rank.h"

namespace circuitsweep {

inline constexpr int kManifestFormat = 1;

// The resolved job, the hashes of all that it read, and the versions and hardware that ran it.
Json make_manifest(const Plan& plan, const RankContext& rank);

// If the folder already has a manifest, its `first_threshold` is kept.
void write_manifest(Json manifest, const std::filesystem::path& out);

// Throws InputError if the folder has no manifest, or one of a later format.
Json read_manifest(const std::filesystem::path& out);

// The manifest's job, with each hub model pinned to the commit that it used.
Job job_of_run(const std::filesystem::path& out);

}  // namespace circuitsweep
