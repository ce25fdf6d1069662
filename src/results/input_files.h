#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/json.h"
#include "plan/inputs.h"

// How an output folder refers to what its job read, without an absolute path. It holds a copy of each file of
// data, scores or a circuit. A model's folder is too large for that, so it is looked for again.
namespace circuitsweep {

// Where each copy lies within the output folder, by the absolute path of its original.
using InputCopies = std::map<std::string, std::string>;
// Model folders that a user has named, by the model's name.
using ModelFolders = std::map<std::string, std::filesystem::path>;

// Copies the job's files to inputs/HASH/NAME, unless they are there. A pipe cannot be read again, and is left
// out. Also notes where each local model is, among the user's own files and not in `out`.
InputCopies keep_inputs(const Inputs& inputs, const std::filesystem::path& out);

// `job` is a job as to_json gives it. Each absolute path becomes that of its copy, or else its last parts.
Json with_portable_paths(Json job, const std::filesystem::path& out, const InputCopies& copies = {});

// The manifest's job, with absolute paths again. Throws InputError if a file or a model is not found.
Json with_located_paths(const Json& manifest, const std::filesystem::path& folder, const ModelFolders& given);

// For one entry of that job's `models`: its folder, or its hub id with the commit that the run used.
std::string located_model(const Json& entry, const Json& manifest, const std::filesystem::path& folder);

}  // namespace circuitsweep
