#include "data/draw.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>
#include <set>
#include <tuple>

#include "base/hash.h"
#include "base/random.h"
#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

RowIndices range(std::size_t begin, std::size_t end) {
  return {std::from_range, std::views::iota(begin, end)};
}

RowIndices shuffled(RowIndices rows, std::uint64_t seed) {
  Random(Hasher().add(std::string_view("rows")).add(seed).seed()).shuffle(rows);
  return rows;
}

using Prompts = std::tuple<const Prompt&, const Prompt&>;
Prompts prompts_of(const Row& row) { return {row.clean, row.corrupted}; }

// The first `count` rows of `order`, or fewer, that have the prompts of no row in `avoided`; sorted.
RowIndices take(const Dataset& dataset, const RowIndices& order, std::size_t count,
                const RowIndices& avoided = {}) {
  std::set<Prompts> prompts;
  for (const std::size_t row : avoided) prompts.insert(prompts_of(dataset.rows[row]));
  RowIndices taken;
  for (const std::size_t row : order) {
    if (taken.size() == count) break;
    if (!prompts.contains(prompts_of(dataset.rows[row]))) taken.push_back(row);
  }
  std::ranges::sort(taken);
  return taken;
}

// `order`, with each row's duplicates moved up to it. Its start thus uses up few distinct pairs.
RowIndices with_duplicates_together(const Dataset& dataset, RowIndices order) {
  std::map<Prompts, std::size_t> firsts;
  std::vector<std::size_t> places(dataset.rows.size());
  for (const std::size_t row : order)
    places[row] = firsts.try_emplace(prompts_of(dataset.rows[row]), firsts.size()).first->second;
  std::ranges::stable_sort(order, {}, [&](std::size_t row) { return places[row]; });
  return order;
}

}  // namespace

Draw draw_rows(const Dataset& dataset, const Examples& examples, std::uint64_t seed, Duplicates duplicates) {
  const bool separate = dataset.main_rows < dataset.rows.size();
  const RowIndices evaluation = range(0, dataset.main_rows);
  const RowIndices discovery = separate ? range(dataset.main_rows, dataset.rows.size()) : evaluation;
  if (examples.all) return {.discover = discovery, .evaluate = evaluation};
  if (examples.evaluate > evaluation.size() ||
      examples.discover > discovery.size() - (separate ? 0 : examples.evaluate)) {
    throw InputError(std::format(
        "dataset {} has {} rows{}, but `examples` asks for {} to evaluate{}; "
        "ask for fewer, or for `examples: all`",
        quote(dataset.spec.name), evaluation.size(),
        separate ? std::format(" and {} in `discover_path`", discovery.size()) : "", examples.evaluate,
        examples.discover > 0 ? std::format(" and another {} to discover", examples.discover) : ""));
  }
  // The draws start from opposite ends of the seed's order, so that neither moves with the size of the other.
  const RowIndices forward = shuffled(evaluation, seed);
  const RowIndices backward(std::from_range, shuffled(discovery, seed) | std::views::reverse);
  Draw draw{.evaluate = take(dataset, forward, examples.evaluate)};
  draw.discover = take(dataset, backward, examples.discover,
                       duplicates == Duplicates::Together ? draw.evaluate : RowIndices());
  if (draw.discover.size() == examples.discover) return draw;

  draw.discover = take(dataset, with_duplicates_together(dataset, backward), examples.discover);
  draw.evaluate = take(dataset, forward, examples.evaluate, draw.discover);
  if (draw.evaluate.size() == examples.evaluate) return draw;
  throw InputError(std::format(
      "dataset {} repeats its pairs, and only {} rows differ from the {} that seed {} discovers on, but "
      "`examples` asks for {} to evaluate; ask for fewer, or for `examples: all`",
      quote(dataset.spec.name), draw.evaluate.size(), examples.discover, seed, examples.evaluate));
}

std::vector<Pair> select_pairs(const EncodedDataset& dataset, std::span<const std::size_t> rows) {
  std::vector<Pair> pairs;
  pairs.reserve(rows.size());
  for (const std::size_t row : rows) {
    if (const auto& pair = dataset.pairs.at(row)) pairs.push_back(*pair);
  }
  if (pairs.empty() && !rows.empty()) {
    throw InputError(
        std::format("dataset {}: all {} drawn rows were dropped", quote(dataset.name), rows.size()));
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

std::optional<std::size_t> small_group(std::span<const Pair> pairs) {
  std::map<std::string, std::set<std::vector<Token>>> groups;
  for (const Pair& pair : pairs) groups[pair.group].insert(pair.clean);
  std::size_t smallest = kLargeMeanGroup;
  for (const auto& distinct : std::views::values(groups)) smallest = std::min(smallest, distinct.size());
  return smallest < kLargeMeanGroup ? std::optional(smallest) : std::nullopt;
}

}  // namespace circuitsweep
