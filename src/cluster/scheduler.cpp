#include "cluster/scheduler.h"

#include <algorithm>
#include <ranges>

namespace circuitsweep {

void Scheduler::start_phase(std::span<const Task> tasks) {
  tasks_.assign(tasks.begin(), tasks.end());
  blocks_.clear();
  fresh_.clear();
  unfinished_.clear();
  cost_left_ = 0;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    blocks_[tasks[i].block].tasks.push_back(i);
    blocks_[tasks[i].block].cost += tasks[i].cost;
  }
  std::set<int> held;
  for (Rank& rank : ranks_) {
    rank.returning = std::exchange(rank.blocks, {});
    held.insert(rank.returning.begin(), rank.returning.end());
  }
  for (auto& [id, block] : blocks_) {
    std::ranges::stable_sort(block.tasks, {}, [&](std::size_t i) { return tasks[i].cost; });
    unfinished_.emplace(block.cost, id);
    cost_left_ += block.cost;
    if (!held.contains(id)) fresh_[tasks[block.tasks.front()].model].emplace(block.cost, id);
  }
}

std::optional<std::size_t> Scheduler::next(int rank) {
  Rank& taker = ranks_[rank];
  const std::optional<int> id = choose_block(taker);
  if (!id) return std::nullopt;
  Block& block = blocks_[*id];
  const std::size_t index = block.tasks.back();
  const Task& task = tasks_[index];

  fresh_[task.model].erase({block.cost, *id});
  unfinished_.erase({block.cost, *id});
  block.cost -= task.cost;
  cost_left_ -= task.cost;
  block.tasks.pop_back();
  if (block.tasks.empty()) {
    blocks_.erase(*id);
  } else {
    unfinished_.emplace(block.cost, *id);
  }

  taker.model = task.model;
  if (taker.blocks.empty() || taker.blocks.back() != *id) {
    taker.blocks.push_back(*id);
    taker.returning.push_back(*id);
  }
  return index;
}

std::optional<int> Scheduler::reserve_block(int rank) {
  Rank& taker = ranks_[rank];
  for (const int id : taker.returning | std::views::reverse) {
    if (id != taker.blocks.back() && blocks_.contains(id)) return id;
  }
  const std::optional<int> id = fresh_block(taker.model);
  if (!id || fresh_[taker.model].erase({blocks_[*id].cost, *id}) == 0) return std::nullopt;
  taker.returning.insert(taker.returning.end() - 1, *id);
  return id;
}

std::optional<int> Scheduler::choose_block(Rank& rank) {
  for (; !rank.returning.empty(); rank.returning.pop_back()) {
    if (blocks_.contains(rank.returning.back())) return rank.returning.back();
  }
  if (unfinished_.empty()) return std::nullopt;
  const auto [cost, largest] = *unfinished_.rbegin();
  if (cost * static_cast<double>(ranks_.size()) > cost_left_) return largest;
  return fresh_block(rank.model).value_or(largest);
}

std::optional<int> Scheduler::fresh_block(int current_model) const {
  std::optional<ByCost::value_type> best;
  for (const auto& [model, blocks] : fresh_) {
    if (blocks.empty()) continue;
    if (model == current_model) return blocks.rbegin()->second;
    if (best < *blocks.rbegin()) best = *blocks.rbegin();
  }
  return best ? std::optional(best->second) : std::nullopt;
}

}  // namespace circuitsweep
