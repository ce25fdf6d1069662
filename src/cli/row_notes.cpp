#include "cli/row_notes.h"

#include <algorithm>
#include <format>

#include "base/log.h"

namespace circuitsweep {

void note_rows(const Plan& plan) {
  for (const auto& [site, dataset] : plan.inputs->encoded) {
    const auto dropped = std::ranges::count(dataset.pairs, std::optional<Pair>());
    if (dropped == 0) continue;
    log_line(std::format("{} of the {} rows of {} are misaligned for {}, and are dropped", dropped,
                         dataset.pairs.size(), dataset.name, plan.job().models[site.model].name));
  }
}

}  // namespace circuitsweep
