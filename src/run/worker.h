#pragma once

#include <future>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "circuitsweep/engine.h"
#include "cluster/node_memory.h"
#include "plan/plan.h"
#include "run/rank.h"
#include "schedule/work.h"
#include "store/cache.h"
#include "store/lru.h"

namespace circuitsweep {

struct WorkCounts {
  std::int64_t computed = 0;  // blocks whose reference runs were computed
  std::int64_t read = 0;      // blocks whose reference runs were read from the cache
  std::int64_t product_gigaflops = 0;
};

// What a rank keeps from one unit to the next: the weights in use, one engine, and recent reference runs.
class Worker {
 public:
  // It keeps up to `held_bytes` of reference runs, and always the latest block's.
  Worker(const Plan& plan, const RankContext& rank, std::size_t held_bytes);

  // Drops every other model and loads these. Every rank calls this.
  void hold_models(const std::set<int>& models);

  // Both throw std::runtime_error if the model failed to load.
  Engine& engine(int model);
  Reference reference(Index<Block> block);

  // A rank moves on from a block only once all of the block's units are handed out. It then drops the block's
  // reference runs, unless the block is among these, which a later phase needs.
  void keep_blocks(std::set<Index<Block>> blocks) { kept_blocks_ = std::move(blocks); }

  // Names the block that will follow the next unit's, so that its cache file can be read during that unit.
  void expect(Index<Block> block) { expected_block_ = block; }

  void finish();                                 // frees the models and waits for the cache
  WorkCounts counts() const { return counts_; }  // complete after finish()

 private:
  struct LoadedModel {
    std::optional<NodeMemory> memory;
    std::optional<Weights> weights;
  };
  struct ReadAhead {
    Index<Block> block;
    BlankActivations activations;
    std::future<bool> filled;
  };
  std::unique_ptr<ReadAhead> start_reading(Index<Block> block);
  void load(int model, LoadedModel& loaded) const;
  void drop_engine();
  Reference read_or_compute(Index<Block> index);

  const Plan& plan_;
  const RankContext& rank_;
  std::map<int, LoadedModel> models_;
  std::map<int, std::string> failures_;  // by model; a model that failed to load is not tried again
  std::optional<Engine> engine_;
  std::optional<int> engine_model_;
  std::optional<ActivationCache> cache_;
  std::unique_ptr<ReadAhead> ahead_;
  std::optional<Index<Block>> expected_block_;
  Lru<Reference> references_;
  std::set<Index<Block>> kept_blocks_;
  std::optional<Index<Block>> last_block_;
  WorkCounts counts_;
};

}  // namespace circuitsweep
