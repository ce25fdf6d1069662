#include "page/ranking.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <limits>

#include "page/sections.h"
#include "page/words.h"

namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxTaskColumns = 12;
constexpr std::size_t kMaxMethods = 40;

const Columns kCurveColumns{"model", "dataset", "circuit", "level", "ranking", "intervention", "metric"};

// One method's value on one task.
struct Entrant {
  const Row* row;  // of summary.csv
  std::string measure;
  std::string sizes;
  Estimate value;

  double loss() const { return measure == "cmd" ? value.value : -value.value; }
};

std::vector<Entrant> entrants(const Runs& runs) {
  Rows ranked = all_rows(runs, &Run::summary);
  std::erase_if(ranked, [](const Row* row) {
    return !is_listed_size(*row) || kind_of(*row) == TestKind::PatchingIn ||
           row->run->control_datasets.contains((*row)["dataset"]);
  });
  const RowIndex curves(all_rows(runs, &Run::curves), kCurveColumns);
  std::vector<Entrant> found;
  for (const Rows& points : group_by(ranked, kCurveColumns)) {
    const Row& row = *points.front();
    std::set<std::string> sizes;
    for (const Row* point : points) sizes.insert(point->key({"size"}));
    std::string joined;
    for (const std::string& size : sizes) joined += size;
    const Rows& areas = curves.all(row.key(kCurveColumns));  // the mean over seeds is last
    if (points.size() == 1) found.push_back({&row, "score", joined, row.estimate("score")});
    if (points.size() == 1 || areas.empty()) continue;
    for (const char* area : {"cmd", "cpr"})
      found.push_back({&row, area, joined, areas.back()->estimate(area)});
  }
  std::erase_if(found, [](const Entrant& entrant) { return std::isnan(entrant.value.value); });
  return found;
}

double rank_among(const Entrant& entrant, const std::vector<double>& sorted_losses) {
  const auto tied = std::ranges::equal_range(sorted_losses, entrant.loss());
  return static_cast<double>(tied.begin() - sorted_losses.begin()) + static_cast<double>(tied.size() + 1) / 2;
}

// Paired comparisons, by each of their two sides.
struct Comparisons {
  RowIndex as_a;
  RowIndex as_b;
};

void count_comparisons(Standing& standing, const Entrant& entrant, const Comparisons& comparisons) {
  const std::string key = entrant.row->key(kCurveColumns);
  for (const auto& [side, index] : {std::pair("a", &comparisons.as_a), std::pair("b", &comparisons.as_b)}) {
    for (const Row* row : index->all(key)) {
      if ((*row)["measure"] != entrant.measure) continue;
      const std::string better = (*row)["better"];
      ++(better == side ? standing.won : better == "a" || better == "b" ? standing.lost : standing.undecided);
    }
  }
}

League league_of(const std::vector<Entrant>& all, const Comparisons& comparisons) {
  auto contests =
      group_by(all, [](const Entrant& it) { return it.row->key({"model", "dataset", "metric"}) + it.sizes; });
  std::erase_if(contests, [](const auto& contest) { return contest.size() < 2; });
  League league{(*all.front().row)["level"], (*all.front().row)["intervention"], all.front().measure};
  std::map<std::string, Standing> standings;
  for (std::size_t task = 0; task < contests.size(); ++task) {
    league.tasks.push_back(contests[task].front().row);
    std::vector<double> losses;
    for (const Entrant& entrant : contests[task]) losses.push_back(entrant.loss());
    std::ranges::sort(losses);
    for (const Entrant& entrant : contests[task]) {
      Standing& standing = standings[method_name(*entrant.row)];
      standing.values.resize(contests.size());
      standing.ranks.resize(contests.size(), std::numeric_limits<double>::quiet_NaN());
      standing.values[task] = entrant.value;
      standing.ranks[task] = rank_among(entrant, losses);
      standing.mean_rank += standing.ranks[task];
      count_comparisons(standing, entrant, comparisons);
    }
  }
  for (auto& [method, standing] : standings) {
    standing.method = method;
    standing.mean_rank /= static_cast<double>(
        std::ranges::count_if(standing.values, [](const auto& it) { return it.has_value(); }));
    league.standings.push_back(std::move(standing));
  }
  std::ranges::stable_sort(league.standings, {}, &Standing::mean_rank);
  return league;
}

Table league_table(const League& league) {
  const std::size_t tasks = std::min(league.tasks.size(), kMaxTaskColumns);
  Table table{{{"Method"},
               {"Mean rank", "over " + counted(league.tasks.size(), "task")},
               {"Paired comparisons", "won / undecided / lost"}}};
  for (const Row* row : std::span(league.tasks).first(tasks)) {
    table.header.push_back(
        {(*row)["dataset"], (*row)["model"] + " · " + (*row)["metric"] +
                                (league.measure == "score" ? " · " + (*row)["size"] : "")});
  }
  const auto is_small = [](const std::optional<Estimate>& it) { return !it || std::abs(it->value) < 0.1; };
  const int digits = std::ranges::all_of(league.standings.front().values, is_small) ? 4 : 3;
  for (const Standing& standing : league.standings) {
    if (table.rows.size() == kMaxMethods) break;
    const std::size_t absent =
        std::ranges::count_if(standing.ranks, [](double rank) { return std::isnan(rank); });
    std::vector<Entry> row{
        {standing.method, "", Tone::Strong},
        {decimal(standing.mean_rank, 2),
         absent == 0 ? "" : "on only " + counted(league.tasks.size() - absent, "task")},
        {standing.won + standing.undecided + standing.lost == 0
             ? "–"
             : std::format("{} / {} / {}", standing.won, standing.undecided, standing.lost)}};
    for (std::size_t task = 0; task < tasks; ++task) {
      const std::optional<Estimate>& value = standing.values[task];

      row.push_back(value ? Entry{decimal(value->value, digits), interval(*value, digits),
                                  standing.ranks[task] == 1 ? Tone::Strong : Tone::Plain}
                          : Entry{"–"});
    }
    table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace

std::vector<League> rank_methods(const Runs& runs) {
  const Rows differences = all_rows(runs, &Run::differences);
  const Comparisons comparisons{RowIndex(differences, {"model", "dataset", "circuit_a", "level", "ranking_a",
                                                       "intervention", "metric"}),
                                RowIndex(differences, {"model", "dataset", "circuit_b", "level", "ranking_b",
                                                       "intervention", "metric"})};
  std::vector<League> leagues;
  for (const auto& group : group_by(entrants(runs), [](const Entrant& it) {
         return it.row->key({"level", "intervention"}) + it.measure;
       })) {
    League league = league_of(group, comparisons);
    if (!league.tasks.empty()) leagues.push_back(std::move(league));
  }
  return leagues;
}

void add_ranking(Document& document, const Runs& runs) {
  const std::vector<League> leagues = rank_methods(runs);
  if (leagues.empty()) return;
  document.emplace_back(Heading{2, "Ranking of methods"});
  document.emplace_back(Paragraph{
      "Methods are ranked on each task against those with the same sizes. CPR is the area under the score "
      "over the job's sizes, and CMD that under its distance from 1. A rank ignores the intervals; a paired "
      "comparison, made within one folder, is won only where the interval of the difference excludes zero."});
  for (const League& league : leagues) {
    const char* measure = league.measure == "cmd"   ? "CMD (lower is better)"
                          : league.measure == "cpr" ? "CPR (higher is better)"
                                                    : "Score (higher is better)";
    const bool open =
        league.level == leagues.front().level && league.intervention == leagues.front().intervention;
    document.emplace_back(
        Fold{std::format("{}, {} level, {}", measure, league.level, league.intervention), open});
    document.emplace_back(league_table(league));
    const char* file = league.measure == "score" ? "summary.csv" : "curves.csv";
    note_omitted(document, kMaxMethods, league.standings.size(), "methods", file);
    note_omitted(document, kMaxTaskColumns, league.tasks.size(), "tasks", file);
    document.emplace_back(FoldEnd{});
  }
}

}  // namespace circuitsweep::page
