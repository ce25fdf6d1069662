#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <variant>

namespace circuitsweep {

// A kind of patching map. Result keys hash these values, so a new kind goes last.
enum class Map { Residual, Attention, Mlp, Heads, HeadsByPosition, Queries, Keys, Values };

// Every map has a layer axis.
struct MapTraits {
  std::string_view name;
  Map value;
  bool by_head = false;
  bool by_position = false;
};

// In the order of Map.
inline constexpr std::array kMaps{
    MapTraits{.name = "residual", .value = Map::Residual, .by_position = true},
    MapTraits{.name = "attention", .value = Map::Attention, .by_position = true},
    MapTraits{.name = "mlp", .value = Map::Mlp, .by_position = true},
    MapTraits{.name = "heads", .value = Map::Heads, .by_head = true},
    MapTraits{
        .name = "heads-by-position", .value = Map::HeadsByPosition, .by_head = true, .by_position = true},
    MapTraits{.name = "queries", .value = Map::Queries, .by_head = true},
    MapTraits{.name = "keys", .value = Map::Keys, .by_head = true},
    MapTraits{.name = "values", .value = Map::Values, .by_head = true},
};

constexpr const MapTraits& traits(Map map) { return kMaps.at(static_cast<std::size_t>(map)); }

// A name from Pair::positions, or a negative number that counts back from the end of the corrupted prompt as
// it was written: -1 is its last token. A pair that has no such position is left unpatched.
using MapPosition = std::variant<int, std::string>;

// Unless a pair has a position of this name, it stands for the tokens of an answer that follow the written
// prompt: the shared ones or, under a metric of whole answers, all that the model reads.
inline constexpr std::string_view kAnswerPosition = "answer";

// The activations that one cell of a map sets to their clean values, in a run of the corrupted prompt.
struct Slice {
  Map map = Map::Residual;
  int layer = 0;
  int head = 0;               // read only by a map with MapTraits::by_head
  MapPosition position = -1;  // read only by a map with MapTraits::by_position

  bool operator==(const Slice&) const = default;
};

}  // namespace circuitsweep
