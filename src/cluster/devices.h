#pragma once

// The GPUs of a job's ranks, and what follows from how the ranks are placed on them.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "circuitsweep/device.h"

namespace circuitsweep {

// The GPU that one rank computes on.
struct Card {
  Gpu gpu;
  int index = 0;  // among the GPUs that the rank can see
  std::string host;
  std::string cuda;                  // the version of CUDA that the rank uses
  std::string driver;                // the newest version of CUDA that its driver knows
  std::uint64_t free_memory = 0;     // bytes, once the card's ranks have opened it and before they use it
  std::vector<std::string> visible;  // the uuids of all the GPUs that the rank can see
};

bool slurm_allocated_gpus();
// Whether this machine shows a GPU or a problem with one. A machine with neither needs no explanation.
bool has_gpu_or_problem();

// The ranks of a node take the visible GPUs in turn, each by its `place` on the node. Throws InputError, with
// the reason, if no GPU can be opened.
Card open_card(int place);

// The least free memory that any rank has, if the ranks of each card divide that card's equally.
struct MemoryShare {
  std::uint64_t bytes = 0;
  int ranks = 1;  // on that card
};
MemoryShare least_share(std::span<const Card> by_rank);

// Why the ranks cannot use NCCL between their cards, or nothing if they can.
std::string obstacle_to_nccl(std::span<const Card> by_rank);

std::string capability_name(const Gpu& gpu);  // "9.0"
std::string describe(const Card& card);       // "NVIDIA H100 (GPU 0 of node7)"
std::string kind_of(const Card& card);  // "NVIDIA H100 with CUDA 13.0"; different kinds round differently
// Empty if the cards are all of one kind.
std::string mixed_cards_warning(std::span<const Card> cards);

}  // namespace circuitsweep
