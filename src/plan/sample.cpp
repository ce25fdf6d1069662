#include "plan/sample.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/hash.h"

namespace circuitsweep {
namespace {

Block make_block(const Inputs& inputs, int model, std::vector<const Pair*> pairs) {
  const std::string key = Hasher().add(model_key(inputs, model)).add(key_of(pairs)).hex();
  const BlockCost cost = block_cost(inputs.models[model].architecture, inputs.device, copy_pairs(pairs));
  return {key, model, std::move(pairs), cost};
}

}  // namespace

std::vector<Pair> copy_pairs(const std::vector<const Pair*>& pairs) {
  std::vector<Pair> copies;
  copies.reserve(pairs.size());
  for (const Pair* pair : pairs) copies.push_back(*pair);
  return copies;
}

Sample make_sample(const Inputs& inputs, int model, int dataset, const RowIndices& rows,
                   Distinct<Block>& blocks) {
  const EncodedDataset& encoded = inputs.encoded.at({model, dataset});
  const std::vector<Pair> pairs = select_pairs(encoded, rows);
  Sample sample{.model = model, .dataset = dataset, .dropped = rows.size() - pairs.size()};
  for (const std::size_t row : rows) {
    const std::optional<Pair>& pair = encoded.pairs[row];
    if (!pair) continue;
    sample.pairs.push_back(&*pair);
    sample.rows.push_back(row);
  }
  Hasher hasher;
  for (const auto& places : split_into_blocks(inputs.models[model].architecture, inputs.device, pairs)) {
    std::vector<const Pair*> members(places.size());
    std::ranges::transform(places, members.begin(), [&](std::size_t place) { return sample.pairs[place]; });
    const int block = blocks.add(make_block(inputs, model, std::move(members)));
    sample.pieces.push_back({block, {places.begin(), places.end()}});
    hasher.add(blocks[block].key).add(places);
  }
  sample.drawn_key = sample.key = hasher.hex();
  return sample;
}

std::vector<std::int64_t> source_rows(const Sample& sample) {
  std::vector<std::int64_t> rows(sample.pairs.size());
  std::ranges::transform(sample.pairs, rows.begin(), &Pair::row);
  return rows;
}

std::size_t shared_rows(const Sample& discovery, const Sample& evaluated) {
  std::set<std::vector<Token>> prompts;
  for (const Pair* pair : discovery.pairs) prompts.insert(pair->clean);
  std::size_t shared = 0;
  for (std::size_t i = 0; i < evaluated.pairs.size(); ++i) {
    const bool same_row = discovery.dataset == evaluated.dataset &&
                          std::ranges::binary_search(discovery.rows, evaluated.rows[i]);
    shared += same_row || prompts.contains(evaluated.pairs[i]->clean) ? 1 : 0;
  }
  return shared;
}

RowIndices top_up_rows(const EncodedDataset& dataset, const Sample& sample) {
  const std::vector<Pair> population = mean_population(dataset, copy_pairs(sample.pairs));
  std::multimap<std::int64_t, const Pair*> wanted;  // by Pair::row, which two files can share
  for (const Pair& pair : std::span(population).subspan(sample.pairs.size())) wanted.emplace(pair.row, &pair);
  RowIndices rows;
  for (std::size_t row = 0; row < dataset.pairs.size() && !wanted.empty(); ++row) {
    if (!dataset.pairs[row]) continue;
    const auto [first, last] = wanted.equal_range(dataset.pairs[row]->row);
    const auto match =
        std::find_if(first, last, [&](const auto& entry) { return *entry.second == dataset.pairs[row]; });
    if (match == last) continue;
    rows.push_back(row);
    wanted.erase(match);
  }
  return rows;
}

}  // namespace circuitsweep
