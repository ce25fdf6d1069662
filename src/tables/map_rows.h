#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tables/rows.h"
#include "tables/scorer.h"

namespace circuitsweep {

// Makes the rows of maps.csv: the scorer's, with the token that labels each position.
class MapRows {
 public:
  MapRows(const Plan& plan, Scorer& scorer) : plan_(plan), scorer_(scorer) {}

  MapRow of(const Cell& cell);
  std::vector<MapRow> of(const MapGrid& grid);

 private:
  const std::string& token_at(Index<Sample> sample, const MapPosition& position);
  std::string decoded(int model, std::span<const Token> tokens);

  const Plan& plan_;
  Scorer& scorer_;
  std::map<std::pair<Index<Sample>, MapPosition>, std::string> tokens_;
  std::optional<Index<Sample>> partnered_;
  std::vector<std::vector<int>> partners_;  // by pair of that sample, and by token of its corrupted prompt
  int model_ = -1;                          // whose tokenizer `encoder_` has
  std::optional<Encoder> encoder_;          // empty if that tokenizer cannot be read
};

}  // namespace circuitsweep
