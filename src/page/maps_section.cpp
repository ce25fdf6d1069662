#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "page/map_figure.h"
#include "page/numbers.h"
#include "page/sections.h"

// Shows the patching maps of each dataset and metric, with the models side by side.
namespace circuitsweep::page {
namespace {

using Maps = std::vector<const MeanMap*>;

constexpr std::size_t kMaxModels = 8;  // for one dataset and metric
constexpr std::size_t kMaxMaps = 160;
constexpr std::size_t kMaxFigureBytes = 12'000'000;  // no further row of maps is begun after these two
constexpr std::size_t kOpenMaps = 24;
constexpr std::size_t kListedCells = 3;
constexpr std::size_t kMaxCautions = 3;  // for one model

Map kind_of_map(const MeanMap& map) { return map.row->map; }
std::string task_of_map(const MeanMap& map) { return map.row->dataset + " · " + field_text(map.row->metric); }
double peak(const MeanMap& map) { return map.cells.front().strength(); }

// The models are often checkpoints, so those that are kept are evenly spaced, and include the first and the
// last.
Maps of_spaced_models(const Maps& maps) {
  const std::vector<Maps> models = group_by(maps, &MeanMap::model);
  if (models.size() <= kMaxModels) return maps;
  Maps kept;
  for (std::size_t index = 0; index < kMaxModels; ++index)
    kept.append_range(models[index * (models.size() - 1) / (kMaxModels - 1)]);
  return kept;
}

// Rounds up to an even first digit, so that the legend's halves are round too.
double round_limit(double value) {
  const double decade = std::pow(10, std::floor(std::log10(value)));
  const double step = value > 2 * decade ? 2 * decade : decade / 5;
  return std::ceil(value / step - 1e-3) * step;
}

// Models share a scale up to the score 1. One that passes it, as a model does whose clean and corrupted runs
// hardly differ, has a scale of its own, which would leave the others blank.
Figures side_by_side(const Maps& maps) {
  constexpr double kNarrowest = 0.01;
  double shared = kNarrowest;
  for (const MeanMap* map : maps) shared = std::max(shared, std::min(peak(*map), 1.0));
  Figures figures;
  for (const MeanMap* map : maps) {
    const auto has_score = [](const MeanMap::Cell& cell) { return !std::isnan(cell.score.value); };
    if (std::ranges::any_of(map->cells, has_score))
      figures.items.push_back(map_figure(*map, {.most = round_limit(std::max(shared, peak(*map)))}));
  }
  return figures;
}

void add_model_notes(Document& document, const Maps& maps) {
  Notes means;
  Notes cautions{.warning = true};
  for (const Maps& of_model : group_by(maps, &MeanMap::model)) {
    const MeanMap& first = *of_model.front();
    means.items.push_back(
        std::format("{}: the mean {} is {} on the clean prompts and {} on the corrupted ones, over {} of {}.",
                    first.model, field_text(first.row->metric), decimal(first.clean), decimal(first.corrupt),
                    counted(first.seeds, "seed"), counted(first.examples, "example")));
    std::map<std::string, std::size_t> counts;
    for (const MeanMap* map : of_model) {
      for (const auto& [caution, rows] : map->cautions) counts[caution] += rows;
    }
    for (const auto& [caution, rows] : counts | std::views::take(kMaxCautions))
      cautions.items.push_back(std::format("{}, in {}: {}.", first.model, counted(rows, "cell"), caution));
  }
  append(document, std::move(means), std::move(cautions));
}

// A name and a number can stand for the same position, whose cell is then listed once.
std::vector<Entry> strongest_cells(const MeanMap& map) {
  const auto same_slice = [](const MeanMap::Cell& a, const MeanMap::Cell& b) {
    return a.layer == b.layer && a.head == b.head && with_interval(a.score) == with_interval(b.score);
  };
  std::vector<Entry> row{{field_text(map.row->map), "", Tone::Strong}, {map.model}};
  for (const auto same : map.cells | std::views::chunk_by(same_slice) | std::views::take(kListedCells)) {
    const MeanMap::Cell& cell = same.front();
    if (cell.strength() > 0) row.push_back({map.cell_name(cell), with_interval(cell.score)});
  }
  row.resize(2 + kListedCells, {"–"});
  return row;
}

// How much of the section has been written.
struct Shown {
  std::size_t maps = 0;
  std::size_t bytes = 0;

  bool is_full() const { return maps >= kMaxMaps || bytes >= kMaxFigureBytes; }
};

// Each kind of map has a line of figures, one for each model. A single model's maps share their lines.
void add_task(Document& document, const Maps& maps, Shown& shown) {
  append(document, Fold{.title = task_of_map(*maps.front()), .open = shown.maps < kOpenMaps});
  add_model_notes(document, maps);
  Table table{{{"Map"}, {"Model"}, {"Strongest cell"}, {"Second"}, {"Third"}}};
  const bool is_one_model = group_by(maps, &MeanMap::model).size() == 1;
  for (const Maps& of_kind : group_by(maps, kind_of_map)) {
    if (shown.is_full()) break;
    if (!is_one_model || table.rows.empty()) append(document, Figures());
    for (Figure& figure : side_by_side(of_kind).items) {
      shown.bytes += figure.svg.size();
      std::get<Figures>(document.back()).items.push_back(std::move(figure));
    }
    for (const MeanMap* map : of_kind) table.rows.push_back(strongest_cells(*map));
    shown.maps += of_kind.size();
  }
  append(document, std::move(table), FoldEnd{});
}

}  // namespace

void add_maps(Document& document, const Runs& runs) {
  const std::vector<MeanMap> maps = mean_maps(runs);
  if (maps.empty()) return;
  append(
      document, Heading{2, "Patching maps"},
      Paragraph{"Each cell runs the corrupted prompts with one slice of the activations set to its clean "
                "value. Its score is 0 where that changes nothing, and 1 where it brings back the clean "
                "prompts' metric. Position −1 is the last token, and a token that ends in … differs between "
                "the prompts. A score is the mean over the seeds, and its range spans their 95% intervals."});
  const Maps all(std::from_range, maps | std::views::transform([](const MeanMap& map) { return &map; }));
  Shown shown;
  for (const Maps& of_task : group_by(all, task_of_map)) {
    if (!shown.is_full()) add_task(document, of_spaced_models(of_task), shown);
  }
  note_omitted(document, shown.maps, maps.size(), "maps", MapRow::kFile);
}

}  // namespace circuitsweep::page
