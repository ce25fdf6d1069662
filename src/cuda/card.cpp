#include "cuda/card.h"

#include <algorithm>
#include <cstdint>
#include <format>
#include <limits>
#include <ranges>

#include "cuda/kernels.h"

namespace circuitsweep::cuda {

Card::Card(int ordinal) : ordinal_(ordinal) {
  select();
  // By default the pool gives its memory back to the driver whenever the host waits, which is slow.
  std::uint64_t kept_bytes = std::numeric_limits<std::uint64_t>::max();
  check_cuda(cudaDeviceGetDefaultMemPool(&pool_, ordinal));
  check_cuda(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
  for (Outbox& outbox : outboxes_) {
    void* pinned = nullptr;
    check_cuda(cudaMallocHost(&pinned, kOutboxBytes));
    outbox.bytes = static_cast<std::byte*>(pinned);
    check_cuda(cudaEventCreateWithFlags(&outbox.read, cudaEventDisableTiming));
  }
}

void Card::select() const { check_cuda(cudaSetDevice(ordinal_)); }

std::shared_ptr<void> Card::allocate(std::size_t bytes) const {
  select();
  void* memory = nullptr;
  const cudaError_t status = cudaMallocAsync(&memory, std::max<std::size_t>(bytes, 1), nullptr);
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());  // or the next launch would report it
    throw std::runtime_error(std::format(
        "the GPU is out of memory: {} more bytes are needed, and {} are free", bytes, free_memory()));
  }
  check_cuda(status);
  return {memory, [ordinal = ordinal_](void* released) {
            cudaSetDevice(ordinal);
            cudaFreeAsync(released, nullptr);
          }};
}

void Card::send(std::span<const std::byte> from, void* to) {
  select();
  const std::scoped_lock lock(mutex_);
  auto* next = static_cast<std::byte*>(to);
  for (const std::span<const std::byte> piece : from | std::views::chunk(kOutboxBytes)) {
    if (filled_ + piece.size() > kOutboxBytes) {
      check_cuda(cudaEventRecord(outboxes_[0].read, nullptr));
      std::swap(outboxes_[0], outboxes_[1]);
      check_cuda(cudaEventSynchronize(outboxes_[0].read));
      filled_ = 0;
    }
    std::byte* staged = outboxes_[0].bytes + filled_;
    std::ranges::copy(piece, staged);
    check_cuda(cudaMemcpyAsync(next, staged, piece.size(), cudaMemcpyHostToDevice, nullptr));
    filled_ += piece.size();
    next += piece.size();
  }
}

std::size_t Card::free_memory() const {
  select();
  check_cuda(cudaDeviceSynchronize());
  check_cuda(cudaMemPoolTrimTo(pool_, 0));
  std::size_t free = 0;
  std::size_t total = 0;
  check_cuda(cudaMemGetInfo(&free, &total));
  return free;
}

}  // namespace circuitsweep::cuda
