#include "tables/family_pairs.h"

#include <map>

namespace circuitsweep {
namespace {

// Families whose labels agree outside `column`.
std::map<Labels, std::vector<int>> group_families(const Plan& plan, std::size_t column) {
  std::map<Labels, std::vector<int>> groups;
  for (int index = 0; index < std::ssize(plan.families); ++index) {
    const CellFamily& family = plan.families[index];
    Labels labels = cell_labels(plan, plan.cells[family.first_cell]);
    labels[column] = labels[kSizeColumn] = labels[kMetricColumn] = "";
    if (family.ranking) {
      groups[labels].push_back(index);
      continue;
    }
    for (const Ranking ranking : plan.job().rankings) {
      labels[kRankingColumn] = name_in(kRankings, ranking);
      groups[labels].push_back(index);
    }
  }
  return groups;
}

}  // namespace

std::set<std::pair<int, int>> family_pairs(const Plan& plan, std::initializer_list<std::size_t> columns) {
  std::set<std::pair<int, int>> pairs;
  for (const std::size_t column : columns) {
    for (const auto& [labels, group] : group_families(plan, column)) {
      for (std::size_t second = 1; second < group.size(); ++second) {
        for (std::size_t first = 0; first < (second < kMaxCompared ? second : 1); ++first)
          pairs.emplace(group[first], group[second]);
      }
    }
  }
  return pairs;
}

std::vector<SizePair> common_sizes(const Plan& plan, const CellFamily& first, const CellFamily& second) {
  if (!first.ranking && !second.ranking) return {SizePair()};
  const auto sizes_of = [&](const CellFamily& family) -> const std::vector<Size>& {
    return plan.job().circuits[family.circuit].sizes;
  };
  std::map<Size, int> in_second;
  for (int size = 0; size < std::ssize(sizes_of(second)); ++size) in_second[sizes_of(second)[size]] = size;
  std::vector<SizePair> pairs;
  const std::vector<Size>& sizes = sizes_of(first.ranking ? first : second);
  for (int index = 0; index < std::ssize(sizes); ++index) {
    const Size& size = sizes[index];
    if (size.is_smallest() || (second.ranking && !in_second.contains(size))) continue;
    pairs.push_back({first.ranking ? index : 0, second.ranking ? in_second[size] : 0, size.text()});
  }
  return pairs;
}

}  // namespace circuitsweep
