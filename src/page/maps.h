#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "page/run.h"

// The patching maps of maps.csv, as means over their seeds.
namespace circuitsweep::page {

struct MeanMap {
  struct Position {
    std::string label;  // "−2", or a name
    std::string token;  // with its white space made visible
    bool is_named = false;
  };
  struct Cell {
    int layer = 0;
    int head = 0;
    std::size_t position = 0;  // an index into `positions`
    Estimate score;            // its interval spans those of the seeds

    double strength() const;  // the score's magnitude, or 0 if there is none
  };

  const MapRow* row = nullptr;  // the map's first
  std::string model;            // with its folder's name, if the report has several
  int layers = 0;
  int heads = 1;
  std::vector<Position>
      positions;            // in the prompt's order, and then the named ones; empty if there is no such axis
  std::vector<Cell> cells;  // strongest first
  std::size_t seeds = 0;
  double examples = 0;  // these three are means over the seeds
  double clean = 0;
  double corrupt = 0;
  std::map<std::string, std::size_t> cautions;  // the number of rows with each note, and each status but "ok"

  std::string cell_name(const Cell& cell) const;  // "layer 9, head 6, position −1 “to”"
};

// In the order of their first rows. Throws InputError for a row that does not fit its map or its model.
std::vector<MeanMap> mean_maps(const Runs& runs);

}  // namespace circuitsweep::page
