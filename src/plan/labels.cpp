#include "plan/labels.h"

#include "plan/plan.h"

namespace circuitsweep {

CellLabels labels_of(const Plan& plan, const Cell& cell) {
  const Job& job = plan.job();
  const Series& series = plan.series[cell.series];
  const CircuitEntry& entry = plan.entry_of(series);
  CellLabels labels;
  labels.model = job.models[series.site.model].name;
  labels.dataset = plan.dataset_of(series).name;
  labels.circuit = entry.name;
  if (series.found_on && plan.dataset_of(series).control && !entry.found_dataset)
    labels.circuit += '@' + job.datasets[series.found_on->dataset].name;
  labels.level = series.level;
  labels.ranking = series.ranking;
  if (series.ranking) labels.size = entry.sizes[cell.size].text();
  labels.seed = job.seeds[cell.seed];
  labels.intervention = plan.intervention_of(cell);
  labels.metric = plan.metric_of(cell);
  return labels;
}

}  // namespace circuitsweep
