#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cluster/group.h"

namespace circuitsweep {

// The bulk transfers of a sweep, which take the fastest route between the ranks' devices. Every rank makes
// each call, in the same order.
class Collective {
 public:
  Collective() = default;
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  virtual ~Collective() = default;

  // Leaves the sum over ranks in every rank's `values`, which lie in host memory.
  virtual void sum(std::span<std::int64_t> values) = 0;

  // Fills every other copy of a model's weights from rank 0's.
  virtual void broadcast(std::span<std::byte> weights) = 0;
};

// Sums each table, with one exchange for as many as fit in `packet_bytes`: a round can have thousands.
inline constexpr std::size_t kPacketBytes = std::size_t{16} << 20;
void sum_tables(Collective& collective, std::span<const std::span<std::int64_t>> tables,
                std::size_t packet_bytes = kPacketBytes);

// Between CPU ranks, where those of a node share one copy of the weights.
class MpiCollective final : public Collective {
 public:
  explicit MpiCollective(const Group& group) : group_(group) {}

  void sum(std::span<std::int64_t> values) override { group_.sum(values); }
  void broadcast(std::span<std::byte> weights) override { group_.copy_to_nodes(weights); }

 private:
  const Group& group_;
};

}  // namespace circuitsweep
