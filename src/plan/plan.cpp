#include "plan/plan.h"

#include <format>

#include "base/hash.h"

namespace circuitsweep {

bool Plan::is_smallest(const Cell& cell) const {
  const CellFamily& family = families[cell.family];
  return family.ranking && job().circuits[family.circuit].sizes[cell.size].is_smallest();
}

std::string Plan::fingerprint() const {
  Hasher hasher;
  for (const Cell& cell : cells) {
    hasher.add(trials[cell.raw == kNone ? baselines[cell.baseline].full : cell.raw].key).add(cell.metric);
    if (cell.extras == kNone) continue;
    const Extras& more = extras[cell.extras];
    hasher.add(more.random.size()).add(more.without.size());
    for (const int probe : more.probes) hasher.add(trials[probe].key);
  }
  return hasher.hex();
}

std::vector<std::pair<int, double>> curve_points(const Plan& plan, const CellFamily& family) {
  const std::size_t members = member_count(Graph::of(plan.architecture(family.model)), family.level);
  const std::vector<Size>& sizes = plan.job().circuits[family.circuit].sizes;
  std::vector<std::pair<int, double>> points;
  for (int size = 0; size < std::ssize(sizes); ++size) {
    if (!sizes[size].is_smallest()) points.emplace_back(size, sizes[size].fraction(members));
  }
  return points;
}

Labels cell_labels(const Plan& plan, const Cell& cell) {
  const Job& job = plan.job();
  const CellFamily& family = plan.families[cell.family];
  const CircuitEntry& circuit = job.circuits[family.circuit];
  std::string name = circuit.name;
  if (family.home && job.datasets[family.dataset].control && !circuit.found_dataset)
    name += '@' + job.datasets[family.home->dataset].name;
  return {job.models[family.model].name,
          job.datasets[family.dataset].name,
          name,
          std::string(name_in(kLevels, family.level)),
          std::string(family.ranking ? name_in(kRankings, *family.ranking) : ""),
          family.ranking ? circuit.sizes[cell.size].text() : "",
          std::to_string(job.seeds[cell.seed]),
          std::string(name_in(kInterventions, job.interventions[cell.intervention])),
          std::string(name_in(kMetrics, job.datasets[family.dataset].metrics[cell.metric]))};
}

std::string describe(const Labels& labels) {
  std::string text;
  for (std::size_t column = 0; column < labels.size(); ++column) {
    if (labels[column].empty()) continue;
    text += std::format("{}{}={}", text.empty() ? "" : " ", kLabelColumns[column], labels[column]);
  }
  return text;
}

}  // namespace circuitsweep
