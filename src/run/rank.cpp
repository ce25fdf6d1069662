#include "run/rank.h"

#include <algorithm>
#include <cstdlib>
#include <format>

#include "base/log.h"
#include "cluster/machine.h"
#include "cluster/nccl.h"
#include "gpu/runtime.h"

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

std::string failure_reason(const RankContext& rank, const std::exception& error) {
  const std::string_view text = error.what();
  std::string reason(text.substr(0, text.find('\n')));  // LibTorch's messages continue with a backtrace
  if (rank.device.kind != DeviceKind::Cuda || gpu::runtime().is_sound(rank.device.index)) return reason;
  log_line(std::format("the GPU of rank {} has failed: {}", rank.group.rank(), reason));
  rank.group.abort(EXIT_FAILURE);
}

}  // namespace circuitsweep
