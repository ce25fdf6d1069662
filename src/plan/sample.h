#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "circuitsweep/engine.h"
#include "data/draw.h"
#include "plan/keys.h"

namespace circuitsweep {

// The pairs that the engine runs at once.
struct Block {
  std::string key;
  int model = 0;
  std::vector<const Pair*> pairs;
  BlockCost cost;
};

// Rows of one dataset, as one model sees them.
struct Sample {
  struct Piece {
    int block = 0;
    std::vector<std::int32_t> places;  // of the block's pairs, in the sample
  };

  std::string key;
  std::string drawn_key;  // the key that it had before `keep: correct`
  int model = 0;
  int dataset = 0;
  std::vector<const Pair*> pairs;
  RowIndices rows;            // of each pair
  std::size_t dropped = 0;    // drawn, but misaligned
  std::size_t incorrect = 0;  // drawn, but left out by `keep: correct`
  std::vector<Piece> pieces;
};

std::vector<Pair> copy_pairs(const std::vector<const Pair*>& pairs);

// Adds the sample's blocks to `blocks`. Throws InputError where every row was dropped.
Sample make_sample(const Inputs& inputs, int model, int dataset, const RowIndices& rows,
                   Distinct<Block>& blocks);

std::vector<std::int64_t> source_rows(const Sample& sample);  // each Pair::row

// How many of the evaluated rows were discovery rows, or have the same clean prompt as one.
std::size_t shared_rows(const Sample& discovery, const Sample& evaluated);

// The other rows that means over `sample` are topped up with. Throws InputError where there are too few.
RowIndices top_up_rows(const EncodedDataset& dataset, const Sample& sample);

}  // namespace circuitsweep
