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

// Rows that serve only a mean need just the prompt that is averaged, which halves their cost.
enum class PromptsRun { Both, Clean, Corrupted };
// Gives a pair that needs one prompt that prompt twice, and drops what refers to the other prompt. The engine
// runs equal prompts once.
std::vector<Pair> with_prompts(std::vector<Pair> pairs, PromptsRun prompts);

// The pairs that the engine runs at once.
struct Block {
  std::string key;
  std::string reference_key;  // like `key`, but without the whole answers, which no reference run reads
  int model = 0;
  std::vector<const Pair*> pairs;
  PromptsRun prompts = PromptsRun::Both;
  std::vector<Metric> metrics;  // they bear on the cost if the pairs have whole answers
  BlockCost cost;

  std::vector<Pair> pairs_to_run() const;
};

// Some rows of one dataset, as one model's tokens.
struct Sample {
  struct BlockPositions {
    Index<Block> block;
    std::vector<std::size_t> positions;  // where each of the block's pairs lies in the sample
  };

  std::string key;
  std::string drawn_key;  // the key that it had before `keep` left rows out
  // Of the pairs' whole answers, which `key` leaves out. It is empty if every answer is one token.
  std::string answers_key;
  Site site;
  std::vector<const Pair*> pairs;
  RowIndices rows;            // the dataset's row of each pair
  RowIndices reserved;        // for discovery: the same seed's evaluation rows, which its means avoid
  std::size_t dropped = 0;    // rows that were drawn, but not encoded
  std::size_t incorrect = 0;  // rows that were drawn, but that `keep` left out
  std::vector<BlockPositions> blocks;
};

std::vector<Pair> copy_pairs(std::span<const Pair* const> pairs);
std::vector<std::int64_t> source_rows(const Sample& sample);  // the Pair::row of each pair

// How many of the evaluated rows were discovery rows, or have the same clean prompt as a discovery row.
std::size_t shared_rows(const Sample& discovery, const Sample& evaluated);

}  // namespace circuitsweep
