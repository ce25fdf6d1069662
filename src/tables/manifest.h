#pragma once

#include <filesystem>
#include <optional>

#include "base/json.h"
#include "plan/plan.h"
#include "results/input_files.h"
#include "results/output_set.h"
#include "run/rank.h"

namespace circuitsweep {

// Format 1 has absolute paths and the host's name, and lacks `outputs` and the models' `d_model`.
inline constexpr int kManifestFormat = 2;

// The resolved job, the hashes of all that it read, and the versions and hardware that ran it. The job's
// paths are still absolute.
Json make_manifest(const Plan& plan, const RankContext& rank);

// The corrections that the manifest's run was computed with.
Corrections corrections_in(const Json& manifest);

// A manifest of format 1 without its host, its GPUs' serial numbers and its absolute paths.
Json without_private_details(Json manifest, const std::filesystem::path& out);

void write_manifest(const Json& manifest, const std::filesystem::path& folder);

// Throws InputError if the folder has no manifest, or one of a later format.
Json read_manifest(const std::filesystem::path& out);

// The graph of one entry of a manifest's `models`. Its `d_mlp` is 0 unless the model has cells at neuron
// level. Throws InputError if no model has such a graph.
Graph graph_in_manifest(const Json& model);

// The `first_threshold` of the folder's first run, if it has had one.
std::optional<Json> first_threshold_of(const std::filesystem::path& out);

// Those of `names` that are not the files that the manifest's run wrote. Format 1 cannot tell, and gives
// none.
OutputNames changed_outputs(const std::filesystem::path& folder, const Json& manifest,
                            const OutputNames& names);

// One line for each table, or results.h5, that does not belong with the manifest. If `only` names some files,
// the others are not checked. A copy of a folder may lack some files. A reader calls this last, with the
// manifest that it read first, and so also notices a run that replaced the files in between.
std::vector<std::string> output_faults(const std::filesystem::path& folder, const Json& manifest,
                                       const OutputNames& only = {});
// Throws the first of those lines as an InputError.
void check_outputs(const std::filesystem::path& folder, const Json& manifest, const OutputNames& only = {});

// The manifest's job, with its files found again, and each hub model pinned to the commit that it used.
Job job_of_run(const std::filesystem::path& out, const ModelFolders& given);

}  // namespace circuitsweep
