#include "tables/series_pairs.h"

#include <map>

#include "plan/labels.h"

namespace circuitsweep {
namespace {

// Groups the series whose labels are equal except for `differing`.
auto group_series(const Plan& plan, std::string_view differing) {
  std::map<SeriesLabels, std::vector<const Series*>> groups;
  for (const Series& series : plan.series) {
    SeriesLabels labels = labels_of(plan, plan.cells[series.first_cell]);
    labels.columns([&]<class T>(std::string_view name, T& label) {
      if (name == differing) label = T();
    });
    if (series.ranking) {
      groups[labels].push_back(&series);
      continue;
    }
    for (const Ranking ranking : plan.job().rankings) {
      labels.ranking = ranking;
      groups[labels].push_back(&series);
    }
  }
  return groups;
}

}  // namespace

std::set<SeriesPair> series_pairs(const Plan& plan, std::initializer_list<std::string_view> differing) {
  std::set<SeriesPair> pairs;
  for (const std::string_view label : differing) {
    for (const auto& [labels, group] : group_series(plan, label)) {
      for (std::size_t second = 1; second < group.size(); ++second) {
        for (std::size_t first = 0; first < (second < kMaxCompared ? second : 1); ++first)
          pairs.emplace(group[first], group[second]);
      }
    }
  }
  return pairs;
}

std::vector<SizePair> common_sizes(const Plan& plan, const Series& first, const Series& second) {
  if (!first.ranking && !second.ranking) return {SizePair()};
  const std::vector<Size>& second_sizes = plan.entry_of(second).sizes;
  std::map<Size, int> in_second;
  for (int size = 0; size < std::ssize(second_sizes); ++size) in_second[second_sizes[size]] = size;
  std::vector<SizePair> pairs;
  const std::vector<Size>& sizes = plan.entry_of(first.ranking ? first : second).sizes;
  for (int index = 0; index < std::ssize(sizes); ++index) {
    const Size& size = sizes[index];
    if (size.is_smallest() || (second.ranking && !in_second.contains(size))) continue;
    pairs.push_back({first.ranking ? index : 0, second.ranking ? in_second[size] : 0, size.text()});
  }
  return pairs;
}

}  // namespace circuitsweep
