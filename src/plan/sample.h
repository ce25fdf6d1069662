#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "circuitsweep/engine.h"
#include "data/draw.h"
#include "job/job.h"
#include "plan/list.h"

namespace circuitsweep {

// The pairs that the engine runs at once.
struct Block {
  std::string key;
  int model = 0;
  std::vector<const Pair*> pairs;
  BlockCost cost;
};

// Some rows of one dataset, as one model's tokens.
struct Sample {
  struct BlockPositions {
    Index<Block> block;
    std::vector<std::size_t> positions;  // where each of the block's pairs lies in the sample
  };

  std::string key;
  std::string drawn_key;  // the key that it had before `keep: correct` left rows out
  Site site;
  std::vector<const Pair*> pairs;
  RowIndices rows;            // the dataset's row of each pair
  std::size_t dropped = 0;    // rows that were drawn, but are misaligned
  std::size_t incorrect = 0;  // rows that were drawn, but that `keep: correct` left out
  std::vector<BlockPositions> blocks;
};

std::vector<Pair> copy_pairs(std::span<const Pair* const> pairs);
std::vector<std::int64_t> source_rows(const Sample& sample);  // the Pair::row of each pair

// How many of the evaluated rows were discovery rows, or have the same clean prompt as a discovery row.
std::size_t shared_rows(const Sample& discovery, const Sample& evaluated);

// The further rows that fill up the sample's small groups for a mean. Throws InputError if there are too few.
RowIndices top_up_rows(const EncodedDataset& dataset, const Sample& sample);

}  // namespace circuitsweep
