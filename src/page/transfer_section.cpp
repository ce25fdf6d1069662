#include <algorithm>
#include <cmath>
#include <format>

#include "page/matrix.h"
#include "page/numbers.h"
#include "page/sections.h"

// The matrices of each circuit's score where it was found and elsewhere.
namespace circuitsweep::page {
namespace {

using TransferRows = std::vector<const TransferRow*>;

// Adds the label if it is new.
std::size_t place_in(std::vector<std::string>& labels, const std::string& label) {
  const std::size_t place = std::ranges::find(labels, label) - labels.begin();
  if (place == labels.size()) labels.push_back(label);
  return place;
}

std::string home_series_key(const TransferRow& row) { return series_key(labels_at_home(row)); }

// `featured` has the featured row of each series, whose size is the one that the matrix shows.
Matrix transfer_matrix(const TransferRows& rows, const RowIndex<Row>& featured) {
  const TransferRow& lead = *rows.front();
  const auto varies = [&](auto here, auto home) {
    return std::ranges::any_of(
        rows, [&](auto* row) { return row->*here != lead.*here || row->*home != lead.*here; });
  };
  const bool several_models = varies(&TransferRow::model, &TransferRow::found_model);
  const bool several_metrics = varies(&TransferRow::metric, &TransferRow::found_metric);
  Matrix matrix{.title = "Transfer: score on the column's task",
                .subtitle = std::format("{}, {} level{}", field_text(lead.intervention),
                                        field_text(lead.level), several_models ? "" : ", " + lead.model)};
  const auto task = [&](const SummaryLabels& at) { return several_models ? task_name(at) : at.dataset; };
  const auto heading = [&](const SummaryLabels& at) {
    return task(at) + (several_metrics ? " · " + field_text(at.metric) : "");
  };
  for (const TransferRows& circuit : group_by(rows, home_series_key)) {
    const Row* shown = featured.first(home_series_key(*circuit.front()));
    for (const TransferRow* row : circuit) {
      if (row->size != (shown != nullptr ? shown->size : circuit.back()->size)) continue;
      const SummaryLabels home = labels_at_home(*row);
      const std::size_t place = place_in(matrix.rows, circuit_title(*row) + ", found on " + task(home));
      const auto put = [&](const std::string& column, const Estimate& score) {
        if (std::isnan(score.value)) return;
        matrix.cells[{place, place_in(matrix.columns, column)}] = {
            .value = score.value, .note = interval(score, 2), .outlined = &score == &row->home_score};
      };
      put(heading(home), row->home_score);
      put(heading(*row) + (row->role == TransferRow::Role::Control ? " (control)" : ""), row->score);
    }
  }
  return matrix;
}

}  // namespace

void add_transfer(Document& document, const Runs& runs, const std::vector<Experiment>& experiments) {
  Rows featured;
  for (const Experiment& experiment : experiments) {
    for (const SeriesClaims& series : experiment.series) featured.push_back(&series.featured().row());
  }
  const RowIndex index(featured, series_key);
  std::vector<Matrix> matrices;
  for (const TransferRows& rows :
       group_by(all_rows<TransferRow>(runs), &TransferRow::level, &TransferRow::intervention)) {
    Matrix matrix = transfer_matrix(rows, index);
    if (!matrix.cells.empty()) matrices.push_back(std::move(matrix));
  }
  if (matrices.empty()) return;
  append(
      document, Heading{2, "Transfer"},
      Paragraph{
          "Each row is a circuit, at the size of its verdict, and each cell its score with the 95% interval. "
          "The outlined cell is where it was found. On a control task, a specific circuit scores low."});
  add_matrices(document, matrices, TransferRow::kFile);
}

}  // namespace circuitsweep::page
