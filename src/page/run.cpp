#include "page/run.h"

#include "circuit/size.h"

namespace circuitsweep::page {

const Graph& Run::graph(const std::string& model, std::string_view table) const {
  const auto found = graphs.find(model);
  if (found != graphs.end()) return found->second;
  throw InputError(std::format("{}: has the model {}, which manifest.json does not describe",
                               (folder / table).string(), quote(model)));
}

const Graph& Row::graph() const { return run->graph(model, kFile); }

Criterion Row::criterion() const { return criterion_under(intervention, run->criterion); }

double Row::size_fraction() const {
  const std::size_t members = member_count(graph(), level);
  if (is_listed_size(*this)) return Size::parse(size, run->folder.string()).fraction(members);
  const double held = level == Level::Neuron ? neurons : level == Level::Node ? nodes : edges;
  return (is_searched(*this) ? count : held) / static_cast<double>(members);
}

bool Row::is_on_control() const { return run->control_datasets.contains(dataset); }

bool Row::is_empty_random() const { return is_empty() && run->random_methods.contains(circuit); }

SummaryLabels labels_at_home(const TransferRow& row) {
  SummaryLabels labels = static_cast<const SummaryLabels&>(row);
  labels.model = row.found_model;
  labels.dataset = row.found_dataset;
  labels.metric = row.found_metric;
  return labels;
}

std::string method_name(const SeriesLabels& labels) {
  const bool by_default = labels.ranking.value_or(Ranking::Absolute) == Ranking::Absolute;
  return by_default ? labels.circuit : labels.circuit + ", " + field_text(labels.ranking);
}

std::string task_name(const SeriesLabels& labels) { return labels.model + " · " + labels.dataset; }

std::string experiment_title(const SummaryLabels& labels) {
  return task_name(labels) + " · " + field_text(labels.metric);
}

std::string circuit_title(const CircuitLabels& labels) {
  if (labels.size.empty()) return method_name(labels);
  return method_name(labels) + " at " + (is_searched(labels) ? "its smallest size" : labels.size);
}

std::string cell_subtitle(const CellLabels& labels) {
  return task_name(labels) + (labels.size.empty() ? "" : ", seed " + field_text(labels.seed));
}

}  // namespace circuitsweep::page
