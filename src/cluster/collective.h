#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cluster/group.h"

namespace circuitsweep {

// A sweep's bulk transfers between the ranks' devices. Every rank must make each call, in the same order.
class Collective {
 public:
  virtual ~Collective() = default;

  // Leaves the sum over ranks in every rank's `values`, which lie in host memory.
  virtual void sum(std::span<std::int64_t> values) = 0;

  // Copies rank 0's weights into every other copy of the model's weights.
  virtual void broadcast(std::span<std::byte> weights) = 0;
};

// Sums each table over the ranks. A round can have thousands, so small tables are packed into one transfer.
inline constexpr std::size_t kPacketBytes = std::size_t{16} << 20;
void sum_tables(Collective& collective, std::span<const std::span<std::int64_t>> tables,
                std::size_t packet_bytes = kPacketBytes);

// The collective for CPU ranks. The ranks of a node share one copy of the weights.
class MpiCollective final : public Collective {
 public:
  explicit MpiCollective(const Group& group) : group_(group) {}

  void sum(std::span<std::int64_t> values) override { group_.sum(values); }
  void broadcast(std::span<std::byte> weights) override { group_.copy_to_nodes(weights); }

 private:
  const Group& group_;
};

// The collective for GPU ranks that cannot use NCCL. The weights pass through a host buffer, a piece at a
// time.
class StagedCollective final : public Collective {
 public:
  StagedCollective(const Group& group, int gpu, std::size_t piece_bytes = kPacketBytes)
      : group_(group), gpu_(gpu), piece_bytes_(piece_bytes) {}

  void sum(std::span<std::int64_t> values) override { group_.sum(values); }
  void broadcast(std::span<std::byte> weights) override;

 private:
  const Group& group_;
  int gpu_;
  std::size_t piece_bytes_;
};

}  // namespace circuitsweep
