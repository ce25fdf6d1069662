#include "plan/map_cells.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "plan/keys.h"

namespace circuitsweep {
namespace {

// A larger layer is cut into groups of this many slices, which bounds the time and the memory of one unit.
constexpr std::size_t kGroupSlices = 128;

// Every position of the longest corrupted prompt, counted from its end, and then every name that a row has,
// in the order of the prompt. If the model reads tokens of an answer too, their position comes last.
std::vector<MapPosition> map_positions(const Sample& rows, const DatasetEntry& dataset) {
  int longest = 0;
  std::map<std::string, int> places;  // of each name, in the first row that has it
  for (const Pair* pair : rows.pairs) {
    longest = std::max(longest, pair->written_length(Side::Corrupted));
    places.insert_range(pair->positions);
  }
  std::vector<std::string> names(std::from_range, std::views::keys(places));
  std::ranges::stable_sort(names, {}, [&](const std::string& name) { return places.at(name); });
  std::vector<MapPosition> positions(std::from_range, std::views::iota(-longest, 0));
  positions.append_range(names);
  const auto reads_answer = [&](const Pair* pair) {
    const auto reads_whole = [](Metric metric) { return traits(metric).reads_whole_answers; };
    return pair->answers.shared > 0 ||
           (!pair->answers.empty() && std::ranges::any_of(dataset.metrics, reads_whole));
  };
  if (const std::string answer(kAnswerPosition);
      !places.contains(answer) && std::ranges::any_of(rows.pairs, reads_answer))
    positions.emplace_back(answer);
  return positions;
}

// The axes come from the rows that were drawn, because `keep` must not change a plan's cells between stages.
MapGrid grid_of(const Plan& plan, const Sample& drawn, Map map) {
  const Architecture& model = plan.architecture(drawn.site.model);
  return {.site = drawn.site,
          .map = map,
          .layers = model.layers,
          .heads = traits(map).by_head ? model.heads : 1,
          .positions = traits(map).by_position ? map_positions(drawn, plan.job().datasets[drawn.site.dataset])
                                               : std::vector{Slice().position}};
}

void check_room(const Plan& plan, const MapGrid& grid, std::size_t metrics) {
  if (plan.map_cells().size() + grid.size() * metrics <= kMaxMapCells) return;
  const Job& job = plan.job();
  throw InputError(std::format(
      "{}: maps: the job's maps have more than the limit of {} cells; `{}` of {} on {} has {} for each seed "
      "and metric",
      job.maps_origin, kMaxMapCells, traits(grid.map).name, quote(job.models[grid.site.model].name),
      quote(job.datasets[grid.site.dataset].name), grid.size()));
}

// One trial for each of the grid's cells.
Indices<Trial> slice_trials(Plan& plan, PlanBuilder& builder, const MapGrid& grid,
                            Index<Condition> condition) {
  const Sample& rows = plan.samples[plan.conditions[condition].sample];
  const auto slice_at = [&](std::size_t place) { return grid.slice(place); };
  Indices<Trial> trials;
  for (const auto layer : std::views::iota(0UZ, grid.size()) | std::views::chunk(grid.layer_size())) {
    for (const auto places : layer | std::views::chunk(kGroupSlices)) {
      const Index<SliceGroup> group = plan.slice_groups.add_distinct(
          with_key(rows, {.slices = {std::from_range, places | std::views::transform(slice_at)}}));
      for (int place = 0; place < std::ssize(places); ++place)
        trials.push_back(builder.trial({.condition = condition, .circuit = PatchedSlice{group, place}}));
    }
  }
  return trials;
}

// Adds one grid for each of the dataset's metrics.
void add_grids(Plan& plan, PlanBuilder& builder, Site site, Map map, int seed) {
  const auto& [rows, state, probes] = builder.rows(site, Purpose::Evaluate, seed);
  MapGrid grid = grid_of(plan, plan.samples[builder.drawn(rows)], map);
  const int metrics = std::ssize(plan.job().datasets[site.dataset].metrics);
  check_room(plan, grid, metrics);
  Cell cell{.seed = seed, .anchors = builder.anchors(rows, Intervention()), .state = state};
  const Indices<Trial> trials = slice_trials(plan, builder, grid, plan.anchors[cell.anchors].condition);
  for (cell.metric = 0; cell.metric < metrics; ++cell.metric) {
    grid.first_cell = {plan.cells.size()};
    cell.grid = plan.grids.add(grid);
    for (const Index<Trial> trial : trials) {
      if (state == CellState::Ready) cell.raw = trial;
      if (cell.is_pending()) cell.extras = plan.extras.add({.probes = probes, .guess = trial});
      plan.cells.add(cell);
    }
  }
}

}  // namespace

void add_map_cells(Plan& plan, PlanBuilder& builder, int seeds) {
  for (const auto [site, map, seed] : std::views::cartesian_product(
           std::views::keys(plan.inputs->encoded), plan.job().maps, std::views::iota(0, seeds)))
    add_grids(plan, builder, site, map, seed);
}

}  // namespace circuitsweep
