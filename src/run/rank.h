#pragma once

#include <memory>
#include <vector>

#include "cluster/collective.h"
#include "cluster/devices.h"

namespace circuitsweep {

// What this rank computes with, and how it reaches the other ranks.
struct RankContext {
  const Group& group;
  std::unique_ptr<Collective> collective = std::make_unique<MpiCollective>(group);
  Device device;
  int threads = 1;
  std::vector<Card> cards;  // by rank; empty on the CPU

  const Card* card() const { return cards.empty() ? nullptr : &cards[group.rank()]; }
};

// Chooses this rank's threads and its collective. Every rank calls this, with the same cards.
RankContext set_up_rank(const Group& group, const std::vector<Card>& cards);

}  // namespace circuitsweep
