#include "data/draw.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "base/hash.h"
#include "base/random.h"
#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

RowIndices range(std::size_t begin, std::size_t end) {
  return {std::from_range, std::views::iota(begin, end)};
}

// The `count` rows from place `first` on in the seed's order of `rows`, sorted.
RowIndices take(RowIndices rows, std::uint64_t seed, std::size_t first, std::size_t count) {
  Random(Hasher().add(std::string_view("rows")).add(seed).seed()).shuffle(rows);
  RowIndices taken(std::from_range, std::span(rows).subspan(first, count));
  std::ranges::sort(taken);
  return taken;
}

}  // namespace

Draw draw_rows(const Dataset& dataset, const Examples& examples, std::uint64_t seed) {
  const bool separate = dataset.main_rows < dataset.rows.size();
  const RowIndices evaluation = range(0, dataset.main_rows);
  const RowIndices discovery = separate ? range(dataset.main_rows, dataset.rows.size()) : evaluation;
  if (examples.all) return {.discover = discovery, .evaluate = evaluation};
  if (examples.evaluate > evaluation.size() ||
      examples.discover > discovery.size() - (separate ? 0 : examples.evaluate)) {
    throw InputError(std::format(
        "dataset {} has {} rows{}, but `examples` asks for {} to evaluate and another {} to discover; "
        "ask for fewer, or for `examples: all`",
        quote(dataset.spec.name), evaluation.size(),
        separate ? std::format(" and {} in `discover_path`", discovery.size()) : "", examples.evaluate,
        examples.discover));
  }
  // The draws start from opposite ends of the seed's order, so that neither moves with the size of the other.
  return {.discover = take(discovery, seed, discovery.size() - examples.discover, examples.discover),
          .evaluate = take(evaluation, seed, 0, examples.evaluate)};
}

std::vector<Pair> select_pairs(const EncodedDataset& dataset, std::span<const std::size_t> rows) {
  std::vector<Pair> pairs;
  pairs.reserve(rows.size());
  for (const std::size_t row : rows) {
    if (const auto& pair = dataset.pairs.at(row)) pairs.push_back(*pair);
  }
  if (pairs.empty() && !rows.empty()) {
    throw InputError(std::format("dataset {}: all {} drawn rows were dropped as misaligned",
                                 quote(dataset.name), rows.size()));
  }
  return pairs;
}

std::vector<Pair> mean_population(const EncodedDataset& dataset, std::span<const Pair> pairs) {
  std::vector<Pair> population(pairs.begin(), pairs.end());
  std::map<std::string, std::vector<const Pair*>> groups;
  for (const Pair& pair : pairs) groups[pair.group].push_back(&pair);
  std::erase_if(groups, [](const auto& group) { return group.second.size() >= kSmallestMeanGroup; });
  for (const std::optional<Pair>& pair : dataset.pairs) {
    if (groups.empty()) break;
    if (!pair) continue;
    const auto group = groups.find(pair->group);
    const auto same = [&](const Pair* member) { return *member == *pair; };
    if (group == groups.end() || std::ranges::any_of(group->second, same)) continue;
    population.push_back(*pair);
    group->second.push_back(&*pair);
    if (group->second.size() == kSmallestMeanGroup) groups.erase(group);
  }
  if (!groups.empty()) {
    const auto& [name, members] = *groups.begin();
    throw InputError(std::format("dataset {}{} has {} rows, and a mean over fewer than {} hardly ablates",
                                 quote(dataset.name), name.empty() ? "" : ", group " + quote(name) + ",",
                                 members.size(), kSmallestMeanGroup));
  }
  return population;
}

}  // namespace circuitsweep
