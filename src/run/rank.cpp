#include "run/rank.h"

#include <algorithm>

#include "base/log.h"
#include "cluster/machine.h"
#include "cluster/nccl.h"
#include "plan/inputs.h"
#include "run/messages.h"

namespace circuitsweep {

RankContext set_up_rank(const Group& group, DeviceKind kind) {
  const Cores cores = rank_cores(group);
  RankContext rank{.group = group, .device = {kind}, .threads = cores.threads};
  if (kind == DeviceKind::Cpu) {
    const std::vector<std::string> warnings = group.all_gather(cores.warning);
    const auto first = std::ranges::find_if_not(warnings, &std::string::empty);
    if (group.is_root() && first != warnings.end()) log_line(*first);
    return rank;
  }
  Gpu gpu;
  together(group, [&] {
    rank.device.index = choose_gpu(gpu_access(), group.rank(Group::Scope::Node));
    gpu = visible_gpus().at(rank.device.index);
  });
  rank.gpus = from_every_rank(group, gpu);
  together(group, [&] {
    check_distinct(rank.gpus | std::views::transform(&Gpu::uuid) | std::ranges::to<std::vector>());
  });
  // A lone rank has nothing to send, and NCCL is slow to start.
  if (group.size() > 1) rank.collective = nccl_collective(group, rank.device.index);
  return rank;
}

}  // namespace circuitsweep
