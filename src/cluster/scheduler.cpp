#include "cluster/scheduler.h"

#include <algorithm>

namespace circuitsweep {

void Scheduler::start_phase(std::span<const Task> tasks) {
  tasks_.assign(tasks.begin(), tasks.end());
  blocks_.clear();
  models_.clear();
  unfinished_.clear();
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    blocks_[tasks[i].block].tasks.push_back(i);
    blocks_[tasks[i].block].cost += tasks[i].cost;
    models_[tasks[i].model].cost += tasks[i].cost;
  }
  std::set<int> held;
  for (Rank& rank : ranks_) {
    rank.returning = std::exchange(rank.blocks, {});
    held.insert(rank.returning.begin(), rank.returning.end());
    if (rank.model >= 0) ++models_[rank.model].ranks;
  }
  for (auto& [id, block] : blocks_) {
    std::ranges::stable_sort(block.tasks, {}, [&](std::size_t i) { return tasks[i].cost; });
    unfinished_.emplace(block.cost, id);
    if (!held.contains(id)) models_[tasks[block.tasks.front()].model].fresh.emplace(block.cost, id);
  }
}

std::optional<std::size_t> Scheduler::next(int rank) {
  Rank& taker = ranks_[rank];
  const std::optional<int> id = choose_block(taker);
  if (!id) return std::nullopt;
  Block& block = blocks_[*id];
  const std::size_t index = block.tasks.back();
  const Task& task = tasks_[index];
  Model& model = models_[task.model];

  model.fresh.erase({block.cost, *id});
  unfinished_.erase({block.cost, *id});
  model.cost -= task.cost;
  block.cost -= task.cost;
  block.tasks.pop_back();
  if (block.tasks.empty()) {
    blocks_.erase(*id);
  } else {
    unfinished_.emplace(block.cost, *id);
  }

  if (taker.model >= 0) --models_[taker.model].ranks;
  ++model.ranks;
  taker.model = task.model;
  if (taker.blocks.empty() || taker.blocks.back() != *id) {
    taker.blocks.push_back(*id);
    taker.returning.push_back(*id);
  }
  return index;
}

std::optional<int> Scheduler::choose_block(Rank& rank) {
  for (; !rank.returning.empty(); rank.returning.pop_back()) {
    if (blocks_.contains(rank.returning.back())) return rank.returning.back();
  }
  if (const std::optional<int> fresh = fresh_block(rank.model)) return fresh;
  if (unfinished_.empty()) return std::nullopt;
  return unfinished_.rbegin()->second;
}

std::optional<int> Scheduler::fresh_block(int current_model) const {
  const auto load = [](const Model& model) { return model.cost / (model.ranks + 1); };
  const Model* best = nullptr;
  for (const auto& [id, model] : models_) {
    if (model.fresh.empty()) continue;
    if (id == current_model) return model.fresh.rbegin()->second;
    if (best == nullptr || load(model) > load(*best)) best = &model;
  }
  if (best == nullptr) return std::nullopt;
  return best->fresh.rbegin()->second;
}

}  // namespace circuitsweep
