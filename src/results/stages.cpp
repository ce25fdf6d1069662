#include "results/stages.h"

#include <set>
#include <utility>

#include "results/results.h"

namespace circuitsweep {

std::vector<bool> pending_cells(const Plan& plan, std::vector<bool> wanted) {
  for (std::size_t cell = 0; cell < wanted.size(); ++cell)
    wanted[cell] = wanted[cell] && plan.cells[cell].is_pending();
  return wanted;
}

Findings new_findings(const Plan& plan, const std::filesystem::path& out) {
  std::set<int> probes;
  for (const Extras& extras : plan.extras) probes.insert(extras.probes.begin(), extras.probes.end());
  if (probes.empty()) return {};
  Results results(plan, out);
  Findings findings;
  for (const int probe : probes) {
    const Trial& trial = plan.trials[probe];
    if (plan.findings.contains(trial.key) || !results.has_trial(probe)) continue;
    for (int metric = 0; metric < std::ssize(plan.conditions[trial.condition].metrics); ++metric)
      findings[trial.key].push_back(results.measured(probe, metric).values);
  }
  return findings;
}

bool replan(Plan& plan, Findings more) {
  if (more.empty()) return false;
  more.merge(plan.findings);
  plan = make_plan(plan.inputs, std::move(more));
  return true;
}

void settle(Plan& plan, const std::filesystem::path& out) {
  while (replan(plan, new_findings(plan, out))) {
  }
}

}  // namespace circuitsweep
