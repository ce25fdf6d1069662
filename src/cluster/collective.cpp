#include "cluster/collective.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "gpu/runtime.h"

namespace circuitsweep {

void sum_tables(Collective& collective, std::span<const std::span<std::int64_t>> tables,
                std::size_t packet_bytes) {
  std::vector<std::int64_t> packet;
  while (!tables.empty()) {
    std::size_t count = 1;
    std::size_t bytes = tables.front().size_bytes();
    while (count < tables.size() && (bytes += tables[count].size_bytes()) <= packet_bytes) ++count;
    if (count == 1) {
      collective.sum(tables.front());
    } else {
      packet.clear();
      for (const auto table : tables.first(count)) packet.append_range(table);
      collective.sum(packet);
      auto next = packet.begin();
      for (const auto table : tables.first(count))
        next = std::ranges::copy_n(next, std::ssize(table), table.begin()).in;
    }
    tables = tables.subspan(count);
  }
}

void StagedCollective::broadcast(std::span<std::byte> weights) {
  std::vector<std::byte> buffer(std::min(piece_bytes_, weights.size()));
  for (const auto piece : weights | std::views::chunk(piece_bytes_)) {
    const gpu::Region on_gpu{.data = piece.data(), .bytes = piece.size()};
    const gpu::Region on_host{.data = buffer.data(), .bytes = piece.size()};
    if (group_.is_root()) gpu::runtime().copy(gpu_, on_gpu, on_host);
    group_.copy_to_ranks(std::span(buffer).first(piece.size()));
    if (!group_.is_root()) gpu::runtime().copy(gpu_, on_host, on_gpu);
  }
}

}  // namespace circuitsweep
