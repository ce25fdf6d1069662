#include "engine/map_prompts.h"

#include <algorithm>
#include <format>
#include <map>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "circuitsweep/error.h"

namespace circuitsweep::engine {
namespace {

void check_slice(const Architecture& model, const Slice& slice) {
  const MapTraits& map = traits(slice.map);
  if (slice.layer < 0 || slice.layer >= model.layers ||
      (map.by_head && (slice.head < 0 || slice.head >= model.heads))) {
    throw InputError(std::format("the {} map has no layer {}, head {} in a model with {} layers of {} heads",
                                 map.name, slice.layer, slice.head, model.layers, model.heads));
  }
  if (const int* from_end = std::get_if<int>(&slice.position);
      map.by_position && from_end != nullptr && *from_end >= 0)
    throw InputError(std::format("a map's position counts back from -1, so it cannot be {}", *from_end));
}

// The tokens that a slice names. They may lie outside the target's prompt.
std::optional<Span> named_tokens(const Target& target, const Slice& slice) {
  if (!traits(slice.map).by_position) return Span{.count = target.length(Side::Corrupted)};
  if (const int* from_end = std::get_if<int>(&slice.position))
    return Span{.first = target.pair->written_length(Side::Corrupted) + *from_end};
  const auto& name = std::get<std::string>(slice.position);
  if (name != kAnswerPosition || target.pair->positions.contains(name))
    return target.named_span(name, Side::Corrupted);
  return Span{.first = target.pair->written_length(Side::Corrupted),
              .count = static_cast<int>(target.continuation.size())};
}

// The named tokens from the first one at which the patch can change the target's logits, if there is one.
std::optional<Span> patched_tokens(const Target& target, const Slice& slice) {
  const std::optional<Span> named = named_tokens(target, slice);
  if (!named) return std::nullopt;
  const int length = target.length(Side::Corrupted);
  const int end = std::min(named->end(), length);
  int first = std::max(named->first, first_difference(*target.pair));
  if (slice.map == Map::Residual && slice.layer == 0) {  // the stream is the token's embedding
    while (first < end && target.token(Side::Corrupted, first) ==
                              target.token(Side::Clean, target.partner(Side::Corrupted, first)))
      ++first;
  }
  return first < end ? std::optional(Span{.first = first, .count = end - first}) : std::nullopt;
}

}  // namespace

std::vector<MapLayer> map_layers(const Architecture& model, std::span<const Target> targets,
                                 std::span<const Slice> slices) {
  std::map<std::pair<Map, int>, MapLayer> layers;
  std::map<std::tuple<Map, int, int, std::int64_t, int, int>, int>
      first_slices;  // by what is patched in which target
  for (const auto [index, slice] : std::views::enumerate(slices)) {
    check_slice(model, slice);
    MapLayer& layer = layers.try_emplace({slice.map, slice.layer}, slice.map, slice.layer).first->second;
    // After the last attention, no token reads another.
    const bool is_final =
        slice.layer + 1 == model.layers && slice.map != Map::Residual && traits(slice.map).by_position;
    bool branch_runs = false;
    for (const auto [number, target] : std::views::enumerate(targets)) {
      if (target.starts_branch) branch_runs = false;
      const int length = target.length(Side::Corrupted);
      const std::optional<Span> patched = patched_tokens(target, slice);
      if (!patched || (is_final && patched->end() < length)) continue;
      const auto [first, is_new] = first_slices.try_emplace(
          {slice.map, slice.layer, slice.head, number, patched->first, patched->count}, index);
      if (!is_new) {
        layer.repeats.push_back(
            {.slice = static_cast<int>(index), .target = static_cast<int>(number), .same_as = first->second});
        continue;
      }
      layer.prompts.push_back({.slice = static_cast<int>(index),
                               .target = static_cast<int>(number),
                               .patched = *patched,
                               .rows = std::exchange(branch_runs, true) ? 0 : length - patched->first});
    }
  }
  return {std::from_range, std::views::values(layers)};
}

}  // namespace circuitsweep::engine
