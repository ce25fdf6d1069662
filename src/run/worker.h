#pragma once

#include <cstddef>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "circuitsweep/engine.h"
#include "cluster/collective.h"
#include "cluster/node_memory.h"
#include "plan/plan.h"
#include "schedule/estimate.h"
#include "store/cache.h"
#include "store/lru.h"

namespace circuitsweep {

struct RankContext {
  const Group& group;
  Collective& collective;
  Device device;
  int threads = 1;
  std::vector<Gpu> gpus;  // by rank; none on the CPU

  std::uint64_t gpu_memory() const { return gpus.empty() ? 0 : gpus[group.rank()].memory; }
};

struct WorkCounts {
  std::int64_t computed = 0;  // blocks of reference runs
  std::int64_t read = 0;      // those from the cache
  std::int64_t product_gigaflops = 0;
};

// What a rank keeps from one unit to the next: the weights in use, one engine, and recent reference runs.
class Worker {
 public:
  Worker(const Plan& plan, const RankContext& rank);

  // Drops every other model and loads these. Every rank calls this.
  void hold_models(const std::set<int>& models);

  // Both throw std::runtime_error where the model failed to load.
  Engine& engine(int model);
  Reference reference(int block);

  // A rank leaves a block once its units are all out, and then drops its reference runs unless it is one of
  // these.
  void keep_blocks(std::set<int> blocks) { kept_blocks_ = std::move(blocks); }

  // The block after the next one, whose cache file is read while that one is computed on.
  void expect(int block) { expected_block_ = block; }

  void finish();                                 // frees the models and waits for the cache
  WorkCounts counts() const { return counts_; }  // complete after finish()

 private:
  struct LoadedModel {
    std::optional<NodeMemory> memory;
    std::optional<Weights> weights;
  };
  struct ReadAhead {
    int block;
    HostActivations activations;
    std::future<bool> filled;
  };
  std::unique_ptr<ReadAhead> start_reading(int block);
  void load(int model, LoadedModel& loaded) const;
  void drop_engine();
  Reference obtain(int index);

  const Plan& plan_;
  RankContext rank_;
  std::map<int, LoadedModel> models_;
  std::map<int, std::string> failures_;  // of models that are not tried again
  std::optional<Engine> engine_;
  int engine_model_ = kNone;
  std::optional<ActivationCache> cache_;
  std::unique_ptr<ReadAhead> ahead_;
  int expected_block_ = kNone;
  Lru<Reference> references_{held_reference_bytes(*plan_.inputs, rank_.gpu_memory())};
  std::set<int> kept_blocks_;
  int last_block_ = kNone;
  WorkCounts counts_;
};

}  // namespace circuitsweep
