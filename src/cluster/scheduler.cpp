#include "cluster/scheduler.h"

#include <algorithm>
#include <ranges>

namespace circuitsweep {

void Scheduler::start_phase(std::span<const WorkItem> items) {
  items_.assign_range(items);
  blocks_.clear();
  fresh_.clear();
  unfinished_.clear();
  cost_left_ = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    blocks_[items[i].block].items.push_back(i);
    blocks_[items[i].block].cost += items[i].cost;
  }
  std::set<int> held;
  for (Rank& rank : ranks_) {
    rank.returning = std::exchange(rank.blocks, {});
    held.insert_range(rank.returning);
  }
  for (auto& [id, block] : blocks_) {
    std::ranges::stable_sort(block.items, {}, [&](std::size_t i) { return items[i].cost; });
    unfinished_.emplace(block.cost, id);
    cost_left_ += block.cost;
    if (!held.contains(id)) fresh_[items[block.items.front()].model].emplace(block.cost, id);
  }
}

std::optional<std::size_t> Scheduler::next(int rank) {
  Rank& taker = ranks_[rank];
  const std::optional<int> id = choose_block(taker);
  if (!id) return std::nullopt;
  Block& block = blocks_[*id];
  const std::size_t index = block.items.back();
  const WorkItem& item = items_[index];

  fresh_[item.model].erase({block.cost, *id});
  unfinished_.erase({block.cost, *id});
  block.cost -= item.cost;
  cost_left_ -= item.cost;
  block.items.pop_back();
  if (block.items.empty()) {
    blocks_.erase(*id);
  } else {
    unfinished_.emplace(block.cost, *id);
  }

  taker.model = item.model;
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
