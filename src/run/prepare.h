#pragma once

#include <filesystem>
#include <functional>

#include "cluster/group.h"
#include "plan/plan.h"

namespace circuitsweep {

// What rank 0 works out, on every rank. Throws GroupError where that fails.
Json from_root(const Group& group, const std::function<Json()>& work_out);

enum class MissingWeights { Fetch, Leave };

// Reads and checks the job in `file` and all that it names, and then its checkpoints' headers, and plans it.
// Only rank 0 asks the hub or reads the weights, to hash them. Every rank calls this. Throws GroupError.
Plan prepare(const Group& group, const std::filesystem::path& file, const std::function<Job()>& read,
             MissingWeights missing);

}  // namespace circuitsweep
