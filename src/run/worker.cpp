#include "run/worker.h"

#include <cmath>
#include <ranges>
#include <stdexcept>
#include <utility>

#include "base/hash.h"
#include "circuitsweep/checkpoint.h"
#include "cluster/machine.h"
#include "plan/keys.h"

namespace circuitsweep {
namespace {

// Processors and GPUs differ in the last bits of their results, so each type has separate cache files. A
// processor's name is not enough, because a virtual machine may give many types the same name.
std::string cache_key(const Block& block, const RankContext& rank) {
  static const std::string kProcessor = processor_name() + cpu_arithmetic();
  const std::string kind = rank.card() ? kind_of(*rank.card()) : kProcessor;
  return Hasher().add(block.reference_key).add(kRoundingVersion).add(kind).hex();
}

}  // namespace

Worker::Worker(const Plan& plan, const RankContext& rank, std::size_t held_bytes)
    : plan_(plan), rank_(rank), references_(held_bytes) {
  if (!plan.inputs->uses_cache()) return;
  const CacheSettings& settings = plan.job().cache.value();
  std::set<std::string> keys;
  for (const Block& block : plan.blocks) keys.insert(cache_key(block, rank));
  cache_.emplace(settings.path, settings.limit, rank.group.size(), std::move(keys));
}

void Worker::hold_models(const std::set<int>& models) {
  ahead_.reset();
  references_.clear();
  if (engine_model_ && !models.contains(*engine_model_)) drop_engine();
  std::erase_if(models_, [&](const auto& entry) { return !models.contains(entry.first); });
  for (const int model : models) {
    if (models_.contains(model) || failures_.contains(model)) continue;
    try {
      load(model, models_[model]);
    } catch (const GroupError& error) {
      models_.erase(model);
      // The message goes into the tables, which hold no absolute path.
      const std::string folder = (plan_.inputs->models[model].location.folder / "").string();
      auto pieces = std::string_view(error.what()) | std::views::split(std::string_view(folder));
      failures_[model] = "the model did not load: " + std::string(std::from_range, pieces | std::views::join);
    }
  }
}

void Worker::load(int model, LoadedModel& loaded) const {
  const Group& group = rank_.group;
  const ModelFiles& files = plan_.inputs->models[model];
  const Precision precision = plan_.job().models[model].dtype;
  group.barrier();  // so that every rank has freed the earlier models
  together(group, [&] {
    if (rank_.device.kind == DeviceKind::Cpu && group.size(Group::Scope::Node) > 1) {
      loaded.weights.emplace(files.architecture, precision,
                             loaded.memory.emplace(group, weight_bytes(plan_, model)).bytes());
    } else {
      loaded.weights.emplace(files.architecture, precision, rank_.device);
    }
    if (!group.is_root()) return;
    const Checkpoint checkpoint(files.location.folder);
    loaded.weights->load(checkpoint);
    if (stamp_of(checkpoint.files()) != files.stamp)
      throw std::runtime_error("its files changed during the run");
  });
  rank_.collective->broadcast(loaded.weights->bytes());
}

void Worker::drop_engine() {
  if (engine_) counts_.product_gigaflops += std::llround(engine_->product_flops() / 1e9);
  engine_.reset();
  engine_model_.reset();
}

Engine& Worker::engine(int model) {
  if (failures_.contains(model)) throw std::runtime_error(failures_[model]);
  if (model != engine_model_) {
    drop_engine();
    engine_.emplace(*models_.at(model).weights, rank_.threads);
    engine_model_ = model;
  }
  return *engine_;
}

Reference Worker::reference(Index<Block> block) {
  if (last_block_ && last_block_ != block && !kept_blocks_.contains(*last_block_))
    references_.erase(plan_.blocks[*last_block_].key);
  last_block_ = block;
  const Block& entry = plan_.blocks[block];
  const Reference* held = references_.find(entry.key);
  if (held == nullptr) {
    references_.make_room(entry.cost.reference_bytes);
    held = &references_.insert(entry.key, read_or_compute(block), entry.cost.reference_bytes);
  }
  const auto next = std::exchange(expected_block_, std::nullopt);
  if (next && plan_.blocks[*next].model == entry.model && !references_.contains(plan_.blocks[*next].key) &&
      (!ahead_ || ahead_->block != next)) {
    ahead_.reset();
    ahead_ = start_reading(*next);
  }
  return *held;
}

std::unique_ptr<Worker::ReadAhead> Worker::start_reading(Index<Block> block) {
  const Block& entry = plan_.blocks[block];
  const std::string key = cache_key(entry, rank_);
  if (!cache_ || !cache_->contains(key)) return nullptr;
  const BlankActivations blank = engine(entry.model).blank_activations(entry.pairs_to_run());
  const auto read = [&cache = *cache_, key, blank] { return cache.read(key, blank); };
  return std::make_unique<ReadAhead>(ReadAhead{block, blank, std::async(std::launch::async, read)});
}

Reference Worker::read_or_compute(Index<Block> index) {
  const Block& block = plan_.blocks[index];
  Engine& runner = engine(block.model);
  const std::vector<Pair> pairs = block.pairs_to_run();
  if (ahead_ && ahead_->block != index) ahead_.reset();
  if (const auto read = ahead_ ? std::move(ahead_) : start_reading(index); read && read->filled.get()) {
    ++counts_.read;
    return runner.adopt(pairs, read->activations);
  }
  Reference computed = runner.run_reference(pairs);
  ++counts_.computed;
  if (cache_)
    cache_->write(cache_key(block, rank_), plan_.job().models[block.model].name, runner.to_host(computed));
  return computed;
}

void Worker::finish() {
  hold_models({});
  if (!cache_) return;
  cache_->wait();
  // Other jobs may have filled the part of the cache that this job counted on.
  rank_.group.barrier(Group::Scope::Node);
  if (rank_.group.rank(Group::Scope::Node) == 0)
    prune_cache(plan_.job().cache->path, plan_.job().cache->limit);
}

}  // namespace circuitsweep
