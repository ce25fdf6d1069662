#pragma once

#include <exception>
#include <memory>
#include <string>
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

// The reason to give for work that threw. If the rank's GPU has failed, this ends every rank instead, because
// the rank would go on to fail all the work that it is given.
std::string failure_reason(const RankContext& rank, const std::exception& error);

}  // namespace circuitsweep
