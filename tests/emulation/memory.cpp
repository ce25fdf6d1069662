// The cards' memory: one mapping that is closed to the host except while the stream runs. New memory holds
// NaN.

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <format>
#include <map>
#include <stdexcept>

#include "emulation/device.h"
#include "emulation/settings.h"

namespace emulation {
namespace {

constexpr std::size_t kAddressBytes = std::size_t{64} << 30;
constexpr std::size_t kGranule = 256;  // CUDA's alignment, and the gap that follows each allocation
constexpr std::size_t kLargestPitch = (std::size_t{1} << 31) - 1;

void* reserve(std::size_t bytes, int protection) {
  void* memory = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return memory;
}

struct Granule {
  std::uint16_t live_bytes;
  std::uint16_t card;
};

struct Memory {
  std::byte* start = static_cast<std::byte*>(reserve(kAddressBytes, PROT_NONE));
  Granule* granules =
      static_cast<Granule*>(reserve(kAddressBytes / kGranule * sizeof(Granule), PROT_READ | PROT_WRITE));
  std::map<std::size_t, std::size_t> sizes;  // of the allocations, by offset, until the stream has freed them
  std::map<int, std::size_t> used;           // by card, until the host has asked to free them
  std::map<const std::byte*, std::size_t, std::greater<>> pinned;
  std::size_t high_water = 0;
};

Memory* const kMemory = new Memory;  // never destroyed, like the stream

std::size_t offset_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(kMemory->start);
}

std::size_t first_gap(std::size_t bytes) {
  std::size_t offset = kGranule;
  for (const auto [taken, size] : kMemory->sizes) {
    if (offset + bytes + kGranule <= taken) break;
    offset = taken + (size + 2 * kGranule - 1) / kGranule * kGranule;
  }
  return offset;
}

void set_live(std::size_t offset, std::size_t bytes, bool live) {
  for (std::size_t done = 0; done < bytes; done += kGranule) {
    kMemory->granules[(offset + done) / kGranule] = {
        .live_bytes = static_cast<std::uint16_t>(live ? std::min(kGranule, bytes - done) : 0),
        .card = static_cast<std::uint16_t>(running_card())};
  }
}

std::size_t free_bytes() {
  const double left = number_setting("EMULATED_MEMORY", 80e9) - number_setting("EMULATED_USED", 0);
  return static_cast<std::size_t>(left) - kMemory->used[current_card()];
}

bool is_pinned(const void* address, std::size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  const auto found = kMemory->pinned.lower_bound(first);
  return found != kMemory->pinned.end() && first + bytes <= found->first + found->second;
}

struct Copy {
  void* to;
  std::size_t to_pitch;
  const void* from;
  std::size_t from_pitch;
  std::size_t bytes;
  std::size_t rows;
};

cudaError_t enqueue_copy(const Copy& copy, cudaMemcpyKind kind) {
  const bool uploads = is_device_address(copy.to);
  const bool downloads = is_device_address(copy.from);
  if (uploads == downloads || (kind != cudaMemcpyDefault && uploads != (kind == cudaMemcpyHostToDevice)) ||
      copy.bytes > std::min(copy.to_pitch, copy.from_pitch))
    return report(cudaErrorInvalidValue);
  return enqueue([=] {
    for (std::size_t row = 0; row < copy.rows; ++row) {
      void* to = static_cast<std::byte*>(copy.to) + row * copy.to_pitch;
      const void* from = static_cast<const std::byte*>(copy.from) + row * copy.from_pitch;
      check_allocated(uploads ? to : from, copy.bytes, "a copy");
      std::memcpy(to, from, copy.bytes);
    }
  });
}

cudaError_t then_drain(cudaError_t status) { return status == cudaSuccess ? drain() : status; }

}  // namespace

void set_memory_open(bool open) {
  mprotect(kMemory->start, kMemory->high_water, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

bool is_device_address(const void* address) { return offset_of(address) < kAddressBytes; }

// The gap after each allocation is not live, so a run of live granules is one allocation.
bool is_allocated(const void* address, std::size_t bytes) {
  const std::size_t first = offset_of(address);
  if (first >= kAddressBytes || bytes > kAddressBytes - first) return false;
  for (std::size_t index = first / kGranule; index * kGranule < first + bytes; ++index) {
    const Granule granule = kMemory->granules[index];
    if (granule.live_bytes < std::min(kGranule, first + bytes - index * kGranule) ||
        granule.card != running_card())
      return false;
  }
  return true;
}

void check_allocated(const void* address, std::size_t bytes, const char* what) {
  if (is_allocated(address, bytes)) return;
  throw std::runtime_error(std::format(
      "{} reaches {}", what, is_device_address(address) ? "outside an allocation" : "the host's memory"));
}

}  // namespace emulation

using namespace emulation;

// The emulation keeps no pool, so these three have nothing to do.
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* /*pool*/, int /*device*/) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/, void* /*value*/) {
  return cudaSuccess;
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, std::size_t /*kept*/) { return cudaSuccess; }

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const auto lock = lock_device();
  *free = free_bytes();
  *total = static_cast<std::size_t>(number_setting("EMULATED_MEMORY", 80e9));
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** memory, std::size_t bytes, cudaStream_t) {
  const auto lock = lock_device();
  const std::size_t offset = first_gap(bytes);
  if (bytes > free_bytes() || offset + bytes > kAddressBytes) return report(cudaErrorMemoryAllocation);
  kMemory->sizes[offset] = bytes;
  kMemory->used[current_card()] += bytes;
  kMemory->high_water = std::max(kMemory->high_water, offset + bytes);
  *memory = kMemory->start + offset;
  return enqueue([=] {
    set_live(offset, bytes, true);
    std::memset(kMemory->start + offset, 0xff, bytes);
  });
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t) {
  const auto lock = lock_device();
  const auto found = kMemory->sizes.find(offset_of(memory));
  if (found == kMemory->sizes.end()) return report(cudaErrorInvalidValue);
  kMemory->used[current_card()] -= found->second;
  return enqueue([found] {
    set_live(found->first, found->second, false);
    kMemory->sizes.erase(found);
  });
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  const auto lock = lock_device();
  *memory = reserve(bytes, PROT_READ | PROT_WRITE);
  kMemory->pinned[static_cast<std::byte*>(*memory)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t bytes, std::size_t rows,
                              cudaStream_t) {
  if (rows > 1 && (bytes > pitch || pitch > kLargestPitch)) return report(cudaErrorInvalidValue);
  return enqueue([=] {
    for (std::size_t row = 0; row < rows; ++row) {
      void* first = static_cast<std::byte*>(to) + row * pitch;
      check_allocated(first, bytes, "a memset");
      std::memset(first, value, bytes);
    }
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, nullptr);
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return then_drain(enqueue_copy({to, bytes, from, bytes, bytes, 1}, kind));
}

// CUDA would take memory that is not pinned, but might then wait for the GPU.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t) {
  const auto lock = lock_device();
  if (!is_pinned(from, bytes)) return report(cudaErrorInvalidValue);
  return enqueue_copy({to, bytes, from, bytes, bytes, 1}, kind);
}

cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                         std::size_t bytes, std::size_t rows, cudaMemcpyKind kind) {
  if (std::max(to_pitch, from_pitch) > kLargestPitch) return report(cudaErrorInvalidValue);
  return then_drain(enqueue_copy({to, to_pitch, from, from_pitch, bytes, rows}, kind));
}
