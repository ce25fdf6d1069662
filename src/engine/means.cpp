#include "circuitsweep/means.h"

#include <algorithm>
#include <format>

#include "circuitsweep/error.h"

namespace circuitsweep {

MeanBins::MeanBins(std::span<const Pair> population, MeanOptions options) : options_(options) {
  if (population.empty()) throw InputError("a mean needs at least one pair");
  std::map<std::string, std::vector<std::int64_t>> counts;  // [group][offset]
  for (const Pair& pair : population) {
    const std::vector<Token>& prompt = pair.prompt(averaged_side());
    if (prompt.empty()) throw InputError(std::format("row {} has no tokens", pair.row + 1));
    std::vector<std::int64_t>& group = counts[pair.group];
    for (int position = 0; position < std::ssize(prompt); ++position) {
      const std::size_t index = offset(pair, position, averaged_side());
      group.resize(std::max(group.size(), index + 1));
      ++group[index];
    }
  }
  for (const auto& [name, group] : counts) {
    groups_[name] = {.first = size(), .count = static_cast<int>(group.size())};
    tokens_.insert(tokens_.end(), group.begin(), group.end());
  }
}

int MeanBins::offset(const Pair& pair, int position, Side side) const {
  if (!options_.positional) return 0;
  if (!options_.align_end) return position;
  if (pair.has_bos && position == 0) return 0;
  return std::max(static_cast<int>(pair.prompt(side).size()) - position, 1);
}

int MeanBins::bin(const Pair& pair, int position, Side side) const {
  const auto group = groups_.find(pair.group);
  if (group != groups_.end()) {
    const int found =
        group->second.first + std::clamp(offset(pair, position, side), 0, group->second.count - 1);
    if (tokens_[found] > 0) return found;
  }
  throw InputError(std::format("row {} is outside the population of the means", pair.row + 1));
}

std::size_t mean_width(const Architecture& model, const MeanOptions& options) {
  const int of_layer = model.heads * model.d_head + model.d_model + (options.neurons ? model.d_mlp : 0);
  return model.d_model + static_cast<std::size_t>(model.layers) * of_layer;
}

Means::Means(MeanBins layout, const Architecture& model)
    : bins(std::move(layout)), values(bins.size() * mean_width(model, bins.options())) {}

void Means::add(const PartialMeans& partial) {
  const std::size_t width = values.size() / bins.size();
  if (partial.values.size() != partial.bins.size() * width ||
      std::ranges::any_of(partial.bins, [&](std::int32_t bin) { return bin < 0 || bin >= bins.size(); }))
    throw InputError("the partial sum is of other means");
  for (std::size_t i = 0; i < partial.bins.size(); ++i) {
    for (std::size_t column = 0; column < width; ++column) {
      std::int64_t& total = values[partial.bins[i] * width + column];
      if (__builtin_add_overflow(total, partial.values[i * width + column], &total)) {
        throw NumericError("a mean activation is too large to sum exactly");
      }
    }
  }
}

}  // namespace circuitsweep
