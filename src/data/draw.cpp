#include "data/draw.h"

#include <algorithm>
#include <format>
#include <map>
#include <numeric>

#include "base/hash.h"
#include "base/random.h"
#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

RowIndices range(std::size_t begin, std::size_t end) {
  RowIndices rows(end - begin);
  std::iota(rows.begin(), rows.end(), begin);
  return rows;
}

// Evaluation takes from the front of the seed's order and discovery from the back, so that neither moves
// with the other's count.
RowIndices take(RowIndices rows, std::size_t count, bool from_back, std::uint64_t seed) {
  Random(Hasher().add(std::string_view("rows")).add(seed).seed()).shuffle(rows);
  if (from_back) std::ranges::reverse(rows);
  RowIndices taken(rows.begin(), rows.begin() + static_cast<std::ptrdiff_t>(count));
  std::ranges::sort(taken);
  return taken;
}

}  // namespace

Draw draw_rows(const Dataset& dataset, const Examples& examples, std::uint64_t seed) {
  const bool separate = dataset.main_rows < dataset.rows.size();
  const RowIndices evaluation = range(0, dataset.main_rows);
  const RowIndices discovery = separate ? range(dataset.main_rows, dataset.rows.size()) : evaluation;
  if (examples.all) return {discovery, evaluation};
  if (examples.evaluate > evaluation.size() ||
      examples.discover > discovery.size() - (separate ? 0 : examples.evaluate)) {
    throw InputError(std::format(
        "dataset {} has {} rows{}, but `examples` asks for {} to evaluate and another {} to discover; "
        "ask for fewer, or for `examples: all`",
        quote(dataset.spec.name), evaluation.size(),
        separate ? std::format(" and {} in `discover_path`", discovery.size()) : "", examples.evaluate,
        examples.discover));
  }
  return {take(discovery, examples.discover, true, seed), take(evaluation, examples.evaluate, false, seed)};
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
  for (auto other = dataset.pairs.begin(); other != dataset.pairs.end() && !groups.empty(); ++other) {
    const std::optional<Pair>& pair = *other;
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
