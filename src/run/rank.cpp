#include "run/rank.h"

#include <algorithm>

#include "base/log.h"
#include "cluster/machine.h"
#include "cluster/nccl.h"

namespace circuitsweep {

RankContext set_up_rank(const Group& group, const std::vector<Card>& cards) {
  const Cores cores = rank_cores(group);
  RankContext rank{.group = group, .threads = cores.threads, .cards = cards};
  if (cards.empty()) {
    const std::vector<std::string> warnings = group.all_gather(cores.warning);
    const auto first = std::ranges::find_if_not(warnings, &std::string::empty);
    if (group.is_root() && first != warnings.end()) log_line(*first);
    return rank;
  }
  rank.device = {.kind = DeviceKind::Cuda, .index = rank.card()->index};
  // A lone rank has nothing to send, and NCCL is slow to start.
  if (group.size() == 1) return rank;
  if (obstacle_to_nccl(cards).empty()) {
    rank.collective = nccl_collective(group, rank.device.index);
  } else {
    rank.collective = std::make_unique<StagedCollective>(group, rank.device.index);
  }
  return rank;
}

}  // namespace circuitsweep
