#include "run/resources.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "cluster/machine.h"
#include "cluster/nccl.h"

namespace circuitsweep {

Resources::Resources(const Group& group, DeviceKind kind) : group_(group), device_{kind} {
  const Cores cores = rank_cores(group);
  threads_ = cores.threads;
  if (kind == DeviceKind::Cuda) {
    claim_gpu();
  } else {
    const std::vector<std::string> warnings = group.all_gather(cores.warning);
    const auto first = std::ranges::find_if_not(warnings, &std::string::empty);
    if (group.is_root() && first != warnings.end()) log_line(*first);
  }
  // A lone rank has nothing to send, and NCCL is slow to start.
  collective_ = kind == DeviceKind::Cuda && group.size() > 1 ? nccl_collective(group, device_.index)
                                                             : std::make_unique<MpiCollective>(group);
}

void Resources::claim_gpu() {
  Gpu own;
  together(group_, [&] {
    device_.index = choose_gpu(gpu_access(), group_.rank(Group::Scope::Node));
    own = visible_gpus().at(device_.index);
  });
  std::vector<std::string> uuids;
  for (const std::string& text : group_.all_gather(Json::array({own.name, own.uuid, own.memory}).dump())) {
    const Json gpu = Json::parse(text);
    uuids.push_back(gpus_.emplace_back(Gpu{gpu[0], gpu[1], gpu[2]}).uuid);
  }
  together(group_, [&] {
    check_distinct(uuids);
    use_gpu(device_.index);
  });
}

}  // namespace circuitsweep
