#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cluster/devices.h"
#include "cluster/group.h"
#include "job/job.h"

// Decides whether a job runs on GPUs or on the CPU (docs/gpu.md).
namespace circuitsweep {

// Where a job is to run.
struct Destination {
  std::filesystem::path out;
  // `plan` sets this, to ask about so many ranks on this node in place of the group's ranks.
  std::optional<int> planned_ranks;
};

struct DeviceChoice {
  std::vector<Card> cards;   // by rank; empty for the CPU
  bool may_use_cpu = false;  // whether the job goes to the CPU if it does not fit its cards
  std::string note;          // a line for the user; empty if the CPU was asked for or is all that there is

  DeviceKind kind() const { return cards.empty() ? DeviceKind::Cpu : DeviceKind::Cuda; }
  static DeviceChoice cpu_because(const std::string& reason) {
    return {.note = "the CPU, because " + reason};
  }
};

// Why one of the cards cannot compute in bfloat16, with the remedy. Empty if they all can.
std::string obstacle_to_bfloat16(const std::vector<Card>& cards);

// Every rank calls these two. They throw GroupError if the ranks cannot have the GPUs that they must use.
std::vector<Card> open_cards(const Group& group, int place);  // by rank; `place` is as for open_card
DeviceChoice choose_device(const Group& group, const Job& job, const Destination& destination);

}  // namespace circuitsweep
