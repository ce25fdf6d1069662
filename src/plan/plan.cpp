#include "plan/plan.h"

namespace circuitsweep {

std::optional<Index<Sample>> ScoreSource::rows() const {
  if (discovered()) return discovered()->sample;
  return trained() ? std::optional(trained()->sample) : std::nullopt;
}

const CircuitFile* Trial::file() const {
  const auto* held = std::get_if<const CircuitFile*>(&circuit);
  return held ? *held : nullptr;
}

std::optional<Index<ScoreSource>> Trial::scores() const {
  return ranked() ? std::optional(ranked()->scores) : std::nullopt;
}

Slice MapGrid::slice(std::size_t place) const {
  return {.map = map,
          .layer = static_cast<int>(place / layer_size()),
          .head = static_cast<int>(place % layer_size() / positions.size()),
          .position = positions[place % positions.size()]};
}

std::span<const Cell> Plan::circuit_cells() const {
  return std::span(cells).first(grids.size() > 0 ? grids[{0}].first_cell.value : cells.size());
}

Slice Plan::slice_of(const Cell& cell) const {
  const MapGrid& grid = grids[cell.grid.value()];
  return grid.slice(&cell - &cells[grid.first_cell]);
}

const ExtraTrials& Plan::extras_of(const Cell& cell) const {
  static const ExtraTrials kNoTrials;
  return cell.extras ? extras[*cell.extras] : kNoTrials;
}

std::optional<Index<ScoreSource>> Plan::scores_of(const Cell& cell) const {
  return cell.raw ? trials[*cell.raw].scores() : std::nullopt;
}

bool Plan::is_smallest(const Cell& cell) const {
  return !cell.grid && series[cell.series].ranking &&
         entry_of(series[cell.series]).sizes[cell.size].is_smallest();
}

Indices<Trial> trials_of(const Plan& plan, const Cell& cell, Stages stages) {
  const auto& [random, without, probes, guess] = plan.extras_of(cell);
  if (cell.is_pending() && stages == Stages::Next) return probes;
  const Anchors& anchors = plan.anchors[cell.anchors];
  Indices<Trial> trials{anchors.clean, anchors.corrupt, anchors.empty, anchors.full};
  if (const auto circuit = cell.raw ? cell.raw : guess) trials.push_back(*circuit);
  for (const Indices<Trial>* more : {&probes, &random, &without}) trials.append_range(*more);
  return trials;
}

}  // namespace circuitsweep
