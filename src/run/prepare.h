#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "cluster/group.h"
#include "plan/plan.h"
#include "run/device_choice.h"

namespace circuitsweep {

enum class MissingWeights { Fetch, Leave };

// The commit to read a hub model from, by the ID or ID@REVISION that the job names it with. A pin changes
// where the files are found, and not the job, so the model keeps its name and the manifest its settings.
using Pins = std::map<std::string, std::string>;

// Reads the job with `read`, checks all that it names, and plans it. `file` is where the job came from. Only
// rank 0 asks the hub, and reads the weights to hash them. It looks for no GPU, and plans `device: auto` for
// the CPU. Every rank calls this. Throws GroupError.
Plan prepare(const Group& group, const std::filesystem::path& file, const std::function<Job()>& read,
             MissingWeights missing);

struct PlacedPlan {
  Plan plan;
  DeviceChoice device;
};
// Like prepare, but also chooses the device. It fetches missing weights unless the ranks are only planned.
PlacedPlan prepare_on_device(const Group& group, const std::filesystem::path& file,
                             const std::function<Job()>& read, const Destination& destination,
                             const Pins& pins = {});

}  // namespace circuitsweep
