#pragma once

#include <filesystem>

#include "base/json.h"
#include "plan/plan.h"
#include "run/worker.h"

namespace circuitsweep {

inline constexpr int kManifestFormat = 1;

// The resolved job, the hashes of all that it read, and the versions and hardware that ran it.
Json make_manifest(const Plan& plan, const RankContext& rank);

// Keeps the threshold of the folder's first run.
void write_manifest(Json manifest, const std::filesystem::path& out);

// Throws InputError where there is none, or it is of a later format.
Json read_manifest(const std::filesystem::path& out);

// The manifest's job, with each hub model pinned to the commit that it used.
Job job_of_run(const std::filesystem::path& out);

}  // namespace circuitsweep
