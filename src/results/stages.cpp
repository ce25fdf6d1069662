#include "results/stages.h"

#include <algorithm>
#include <set>
#include <utility>

#include "results/results.h"

namespace circuitsweep {

std::size_t count_pending(const Plan& plan, const Indices<Cell>& cells) {
  return std::ranges::count_if(cells, [&](Index<Cell> cell) { return plan.cells[cell].is_pending(); });
}

ProbeValues new_probe_values(const Plan& plan, const std::filesystem::path& out) {
  std::set<Index<Trial>> probes;
  for (const ExtraTrials& extras : plan.extras) probes.insert_range(extras.probes);
  if (probes.empty()) return {};
  Results results(plan, out);
  ProbeValues values;
  for (const Index<Trial> probe : probes) {
    const Trial& trial = plan.trials[probe];
    if (plan.probe_values.contains(trial.key) || !results.has_trial(probe)) continue;
    for (int metric = 0; metric < std::ssize(plan.conditions[trial.condition].metrics); ++metric)
      values[trial.key].push_back(results.measured(probe, metric).values);
  }
  return values;
}

bool replan(Plan& plan, ProbeValues more) {
  if (more.empty()) return false;
  more.merge(plan.probe_values);
  plan = make_plan(plan.inputs, std::move(more), plan.corrections);
  return true;
}

void settle(Plan& plan, const std::filesystem::path& out) {
  while (replan(plan, new_probe_values(plan, out))) {
  }
}

}  // namespace circuitsweep
