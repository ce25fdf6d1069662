#include "cli/checkup.h"

#include <algorithm>
#include <cstdio>
#include <print>
#include <ranges>
#include <set>

#include "base/text.h"
#include "cluster/machine.h"
#include "run/messages.h"

namespace circuitsweep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Remark, topic, text, is_problem)

void Checkup::add(const std::vector<Remark>& here) {
  const std::vector<std::vector<Remark>> by_rank = from_every_rank(group_, here);
  const std::vector<std::string> host_by_rank = group_.all_gather(host_name());
  const std::size_t nodes = std::set(std::from_range, host_by_rank).size();
  std::vector<Remark> distinct;
  for (const Remark& remark : std::views::join(by_rank)) {
    if (!std::ranges::contains(distinct, remark)) distinct.push_back(remark);
  }
  problems_ += static_cast<int>(std::ranges::count_if(distinct, &Remark::is_problem));
  if (!group_.is_root()) return;
  for (const Remark& remark : distinct) {
    std::set<std::string> hosts;
    for (const auto [remarks, host] : std::views::zip(by_rank, host_by_rank)) {
      if (std::ranges::contains(remarks, remark)) hosts.insert(host);
    }
    std::println("{:<12}{}{}{}", remark.topic, remark.is_problem ? "PROBLEM: " : "",
                 hosts.size() < nodes ? "on " + join(hosts, ", ") + ": " : "", remark.text);
  }
  static_cast<void>(std::fflush(stdout));
}

}  // namespace circuitsweep
