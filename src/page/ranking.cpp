#include "page/ranking.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "page/numbers.h"
#include "page/sections.h"
#include "tables/scorer.h"

namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxTaskColumns = 12;
constexpr std::size_t kMaxMethods = 40;

constexpr auto kMeasureTitles =
    std::to_array<Named<Measure>>({{"Score (higher is better)", Measure::Score},
                                   {"CPR (higher is better)", Measure::Cpr},
                                   {"CMD (lower is better)", Measure::Cmd},
                                   {"Area under the score (higher is better)", Measure::Area},
                                   {"Area under the distance from 1 (lower is better)", Measure::Distance}});

// One method's value on one task.
struct MethodValue {
  const Row* row = nullptr;
  Measure measure = Measure::Score;
  std::string sizes;  // equal for methods that have the same sizes
  Estimate value;

  std::string task() const { return task_key(*row); }
  std::string test() const { return test_key(*row); }
  double loss() const { return less_is_better(measure) ? value.value : -value.value; }
};
using MethodValues = std::vector<const MethodValue*>;

constexpr auto kCurveKey = [](const auto& row) { return series_key(row) + variant_key(row); };

bool has_mib_sizes(const Rows& points) {
  const auto size_of = [](const Row* row) { return Size::parse(row->size, row->run->folder.string()); };
  return are_mib_sizes(std::vector(std::from_range, points | std::views::transform(size_of)));
}

std::vector<MethodValue> method_values(const Runs& runs) {
  Rows ranked = all_rows<Row>(runs);
  std::erase_if(ranked, [](const Row* row) {
    return !is_listed_size(*row) || kind_of(row->intervention) == TestKind::PatchingIn ||
           row->is_on_control() || obstacle_of(row->task());
  });
  const RowIndex curves(all_rows<CurveRow>(runs), kCurveKey);
  std::vector<MethodValue> values;
  for (const Rows& points : group_by(ranked, kCurveKey)) {
    if (std::ranges::any_of(points, &Row::is_empty_random)) continue;
    const Row* row = points.front();
    const std::string sizes =
        join(points | std::views::transform(&Row::size) | std::ranges::to<std::set>(), " ");
    if (points.size() == 1) {
      values.push_back({row, Measure::Score, sizes, row->score});
    } else if (const auto& areas = curves.all(kCurveKey(*row)); !areas.empty()) {
      const CurveRow& mean = *areas.back();  // the last row is the mean over seeds
      const bool over_mib_sizes = has_mib_sizes(points);
      values.push_back({row, measure_of(Area::Distance, over_mib_sizes), sizes, mean.distance});
      values.push_back({row, measure_of(Area::Score, over_mib_sizes), sizes, mean.area});
    }
  }
  std::erase_if(values, [](const MethodValue& it) { return std::isnan(it.value.value); });
  return values;
}

// The rows of differences.csv, by the curve of circuit a and by the curve of circuit b.
struct Comparisons {
  RowIndex<DifferenceRow> as_a;
  RowIndex<DifferenceRow> as_b;
};

RowIndex<DifferenceRow> by_side(const Runs& runs, auto circuit, auto ranking) {
  return RowIndex(all_rows<DifferenceRow>(runs), [&](const DifferenceRow& row) {
    return series_key({row.model, row.dataset, row.*circuit, row.level, row.*ranking}) +
           variant_key(row.variant);
  });
}

// A curve has one area of each kind, whatever its table calls it.
bool is_same_kind(Measure a, Measure b) {
  return (a == Measure::Score) == (b == Measure::Score) && less_is_better(a) == less_is_better(b);
}

// Counts the comparisons of `value` with the methods that it is ranked among.
void count_outcomes(RankedMethod& method, const MethodValue& value, const std::set<std::string>& rivals,
                    const Comparisons& comparisons) {
  for (const auto& [side, index] :
       {std::pair(Winner::A, &comparisons.as_a), {Winner::B, &comparisons.as_b}}) {
    for (const DifferenceRow* row : index->all(kCurveKey(*value.row))) {
      const std::string rival = side == Winner::A ? key_from(row->circuit_b, row->ranking_b)
                                                  : key_from(row->circuit_a, row->ranking_a);
      if (!is_same_kind(row->measure, value.measure) || !rivals.contains(rival)) continue;
      ++(row->better == side ? method.won : row->better == Winner::Neither ? method.undecided : method.lost);
    }
  }
}

MethodRanking ranking_of(const MethodValues& values, const Comparisons& comparisons) {
  const MethodValue& first = *values.front();
  MethodRanking ranking{
      .level = first.row->level, .intervention = first.row->intervention, .measure = first.measure};
  std::map<std::string, RankedMethod> methods;
  for (const MethodValues& on_task : group_by(values, &MethodValue::task, &MethodValue::sizes)) {
    if (on_task.size() < 2) continue;
    auto losses = on_task | std::views::transform(&MethodValue::loss) | std::ranges::to<std::vector>();
    std::ranges::sort(losses);
    std::set<std::string> rivals;
    for (const MethodValue* value : on_task)
      rivals.insert(key_from(value->row->circuit, value->row->ranking));
    for (const MethodValue* value : on_task) {
      const auto tied = std::ranges::equal_range(losses, value->loss());
      const auto better = tied.begin() - losses.begin();
      RankedMethod& method = methods[method_name(*value->row)];
      method.results[ranking.tasks.size()] = {.value = value->value,
                                              .rank = better + (std::ssize(tied) + 1) / 2.0};
      count_outcomes(method, *value, rivals, comparisons);
    }
    ranking.tasks.push_back(on_task.front()->row);
  }
  for (auto& [name, method] : methods) {
    method.name = name;
    method.mean_rank = mean_of(method.results | std::views::values, &RankedMethod::Result::rank);
    ranking.methods.push_back(std::move(method));
  }
  std::ranges::stable_sort(ranking.methods, {}, &RankedMethod::mean_rank);
  return ranking;
}

Table ranking_table(const MethodRanking& ranking) {
  const auto tasks = std::span(ranking.tasks) | std::views::take(kMaxTaskColumns);
  Table table{{{"Method"},
               {"Mean rank", "over " + counted(ranking.tasks.size(), "task")},
               {"Paired comparisons", "won / undecided / lost"}}};
  for (const Row* row : tasks) {
    const std::string size = ranking.measure == Measure::Score ? " · " + row->size : "";
    table.header.push_back({row->dataset, row->model + " · " + field_text(row->metric) + size});
  }
  const auto is_small = [](const auto& result) { return std::abs(result.second.value.value) < 0.1; };
  const int digits = std::ranges::all_of(ranking.methods.front().results, is_small) ? 4 : 3;
  for (const RankedMethod& method : ranking.methods | std::views::take(kMaxMethods)) {
    const std::size_t entered = method.results.size();
    const bool compared = method.won + method.undecided + method.lost > 0;
    std::vector<Entry> row{
        {method.name, "", Tone::Strong},
        {decimal(method.mean_rank, 2),
         entered == ranking.tasks.size() ? "" : "on only " + counted(entered, "task")},
        {compared ? std::format("{} / {} / {}", method.won, method.undecided, method.lost) : "–"}};
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      Entry& entry = row.emplace_back("–");
      if (!method.results.contains(task)) continue;
      const auto& [value, rank] = method.results.at(task);
      entry = {decimal(value.value, digits), interval(value, digits), rank == 1 ? Tone::Strong : Tone::Plain};
    }
    table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace

std::vector<MethodRanking> rank_methods(const Runs& runs) {
  const Comparisons comparisons{.as_a = by_side(runs, &DifferenceRow::circuit_a, &DifferenceRow::ranking_a),
                                .as_b = by_side(runs, &DifferenceRow::circuit_b, &DifferenceRow::ranking_b)};
  const std::vector<MethodValue> values = method_values(runs);
  const auto pointers = values | std::views::transform([](const MethodValue& it) { return &it; });
  std::vector<MethodRanking> rankings;
  for (const MethodValues& group :
       group_by(std::ranges::to<std::vector>(pointers), &MethodValue::test, &MethodValue::measure)) {
    MethodRanking ranking = ranking_of(group, comparisons);
    if (!ranking.tasks.empty()) rankings.push_back(std::move(ranking));
  }
  return rankings;
}

void add_ranking(Document& document, const Runs& runs) {
  const std::vector<MethodRanking> rankings = rank_methods(runs);
  if (rankings.empty()) return;
  append(document, Heading{2, "Ranking of methods"},
         Paragraph{"Methods are ranked on each task against those with the same sizes. An area is taken over "
                   "those sizes, and compares with no area over others. A rank ignores "
                   "the intervals; a paired comparison, made within one folder, is won only where the "
                   "interval of the difference excludes zero."});
  for (const MethodRanking& ranking : rankings) {
    const std::string title = std::format("{}, {} level, {}", name_in(kMeasureTitles, ranking.measure),
                                          field_text(ranking.level), field_text(ranking.intervention));
    const bool open =
        ranking.level == rankings.front().level && ranking.intervention == rankings.front().intervention;
    append(document, Fold{.title = title, .open = open}, ranking_table(ranking));
    const std::string_view file = ranking.measure == Measure::Score ? SummaryRow::kFile : CurveRow::kFile;
    note_omitted(document, kMaxMethods, ranking.methods.size(), "methods", file);
    note_omitted(document, kMaxTaskColumns, ranking.tasks.size(), "tasks", file);
    append(document, FoldEnd{});
  }
}

}  // namespace circuitsweep::page
