#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "gpu/runtime.h"
#include "kernels/backend.h"

namespace circuitsweep::cuda {

// One GPU and its memory. All of its work goes to the default stream, so that it runs in order. gpu::Runtime
// says what the functions do. A card lasts until the process ends.
class Card {
 public:
  explicit Card(int ordinal);

  // Makes it this thread's current device.
  void select() const;
  std::shared_ptr<void> allocate(std::size_t bytes) const;
  void send(std::span<const std::byte> from, void* to);
  std::size_t free_memory() const;

 private:
  // Pinned memory that copies to the GPU start from. One buffer is filled while the GPU reads the other.
  struct Outbox {
    std::byte* bytes = nullptr;
    cudaEvent_t read = nullptr;  // follows the last copy from it
  };
  static constexpr std::size_t kOutboxBytes = 4 << 20;

  int ordinal_;
  cudaMemPool_t pool_ = nullptr;
  std::mutex mutex_;  // for the members below
  std::array<Outbox, 2> outboxes_;
  std::size_t filled_ = 0;  // bytes of the first outbox
};

std::unique_ptr<kernels::Backend> make_backend(Card& card);

std::string new_communicator_id();
std::unique_ptr<gpu::Communicator> join(Card& card, const gpu::Membership& membership);

}  // namespace circuitsweep::cuda
