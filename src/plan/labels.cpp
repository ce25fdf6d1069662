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

MapLabels map_labels_of(const Plan& plan, const Cell& cell) {
  const Job& job = plan.job();
  const Site site = plan.grids[cell.grid.value()].site;
  const Slice slice = plan.slice_of(cell);
  MapLabels labels{.model = job.models[site.model].name,
                   .dataset = job.datasets[site.dataset].name,
                   .map = slice.map,
                   .layer = slice.layer,
                   .seed = job.seeds[cell.seed],
                   .metric = plan.metric_of(cell)};
  if (traits(slice.map).by_head) labels.head = slice.head;
  if (traits(slice.map).by_position) labels.position = slice.position;
  return labels;
}

std::string describe(const Plan& plan, const Cell& cell) {
  if (!cell.grid) return describe(labels_of(plan, cell));
  return describe_labels(column_names<MapLabels>(), label_texts(map_labels_of(plan, cell)));
}

}  // namespace circuitsweep
