#pragma once

#include <filesystem>
#include <functional>

#include "cluster/group.h"
#include "plan/plan.h"

namespace circuitsweep {

enum class MissingWeights { Fetch, Leave };

// Reads the job with `read`, checks all that it names, and plans it. `file` is where the job came from. Only
// rank 0 asks the hub, and reads the weights to hash them. Every rank calls this. Throws GroupError.
Plan prepare(const Group& group, const std::filesystem::path& file, const std::function<Job()>& read,
             MissingWeights missing);

}  // namespace circuitsweep
