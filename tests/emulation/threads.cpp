#include "emulation/threads.h"

#include <cuda_runtime.h>
#include <link.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <format>
#include <map>
#include <stdexcept>
#include <vector>

#include "emulation/device.h"
#include "emulation/settings.h"

constexpr std::size_t kMostSharedBytes = 227 << 10;
// NOLINTNEXTLINE(modernize-avoid-c-arrays): src/cuda declares it so
alignas(16) thread_local float4 dynamic_shared[kMostSharedBytes / sizeof(float4)];

namespace emulation {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kUsualSharedBytes = 48 << 10;
constexpr std::size_t kMostArgumentBytes = 4096;
constexpr std::size_t kStackBytes =
    (32 << 10) + 320;  // not a power of two, so that stacks share no cache sets

struct Extent {
  const void* first = nullptr;
  std::size_t bytes = 0;

  bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(first) < bytes;
  }
};

enum class Stop { Shuffle, WarpBarrier, BlockBarrier, End };

// swapcontext makes a system call, so it only starts a fiber, and GCC's light jumps switch between fibers.
using Context = std::array<void*, 5>;

// The state of the block that is running. A thread's turn is its place in the order of the launch.
struct Block {
  Launch shape{};
  Extent arguments;
  bool descending = false;
  bool skips_barriers = false;
  bool running = false;
  unsigned turn = 0;
  Stop warp_stop = Stop::End;   // where the present warp's first thread stopped
  Stop block_stop = Stop::End;  // where the first warp did
  const char* failure = nullptr;
  // The values of a shuffle, by thread. A warp alternates between the two sets, since its first threads start
  // the next shuffle before its last threads have read this one.
  std::array<std::array<float, kMostThreads>, 2> offered{};
  unsigned warp_rounds = 0;

  Extent shared;                  // all of dynamic_shared
  Extent thread_local_variables;  // they include the kernels' static shared memory
  Extent library;                 // this library's constants and indices
  Context host{};
  std::array<Context, kMostThreads> fibers{};
  unsigned started_fibers = 0;
};

constinit Block block;
constinit std::array<std::array<std::byte, kStackBytes>, kMostThreads> stacks{};
std::map<const void*, std::size_t> allowed_shared_bytes;

[[noreturn, gnu::noipa]] void resume(Context& context) { __builtin_longjmp(context.data(), 1); }

[[gnu::noipa]] void switch_context(Context& from, Context& to) {
  if (__builtin_setjmp(from.data()) == 0) resume(to);
}

Context& give_turn(unsigned turn) {
  block.turn = turn;
  threadIdx.x = block.descending ? block.shape.threads - 1 - turn : turn;
  return block.fibers[turn];
}

// Notes where this thread has stopped, and says who runs next.
Context& next_after(Stop stop) {
  const unsigned turn = block.turn;
  if (turn % kWarpSize == 0) block.warp_stop = stop;
  if (stop != block.warp_stop) fail_in_kernel("the threads of a warp wait at different places");
  if ((turn + 1) % kWarpSize != 0) return give_turn(turn + 1);
  ++block.warp_rounds;
  if (stop == Stop::Shuffle || stop == Stop::WarpBarrier) return give_turn(turn + 1 - kWarpSize);
  if (turn < kWarpSize) block.block_stop = stop;
  if (stop != block.block_stop) fail_in_kernel("some warps wait at a barrier that others never reach");
  if (turn + 1 < block.shape.threads) return give_turn(turn + 1);
  return stop == Stop::End ? block.host : give_turn(0);
}

void stop_at(Stop stop) {
  Context& own = block.fibers[block.turn];
  switch_context(own, next_after(stop));
}

void run_fiber() {
  switch_context(block.fibers[block.started_fibers++], block.host);
  for (;;) {
    block.shape.call(block.arguments.first);
    stop_at(Stop::End);
  }
}

[[gnu::noipa]] void start_fiber() {
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks[block.started_fibers].data(), .ss_size = kStackBytes};
  makecontext(&context, run_fiber, 0);
  if (__builtin_setjmp(block.host.data()) == 0) setcontext(&context);
}

// Finds what kernels may touch besides the card's memory.
int find_own_memory(dl_phdr_info* object, std::size_t /*size*/, void* /*unused*/) {
  Extent loaded{.first =
                    reinterpret_cast<const void*>(object->dlpi_addr)};  // NOLINT(performance-no-int-to-ptr)
  Extent variables{.first = object->dlpi_tls_data};
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type == PT_LOAD) loaded.bytes = segment.p_vaddr + segment.p_memsz;
    if (segment.p_type == PT_TLS) variables.bytes = segment.p_memsz;
  }
  if (!loaded.holds(&block)) return 0;
  block.library = loaded;
  block.thread_local_variables = variables;
  return 1;
}

void run_launch(const Launch& shape, Extent arguments, bool descending) {
  block.shape = shape;
  block.arguments = arguments;
  block.descending = descending;
  block.skips_barriers = has_fault("skip-barrier");
  if (!block.shared.holds(dynamic_shared)) {  // another thread of the host runs the stream
    block.shared = {.first = dynamic_shared, .bytes = kMostSharedBytes};
    dl_iterate_phdr(find_own_memory, nullptr);
  }
  while (block.started_fibers < shape.threads) start_fiber();
  blockDim.x = shape.threads;
  for (unsigned index = 0; index < shape.blocks; ++index) {
    blockIdx.x = descending ? shape.blocks - 1 - index : index;
    std::memset(static_cast<void*>(dynamic_shared), 0xff, shape.shared_bytes);
    block.running = true;
    switch_context(block.host, give_turn(0));
    block.running = false;
    if (block.failure != nullptr)
      throw std::runtime_error(
          std::format("{}, in thread {} of block {}", block.failure, threadIdx.x, blockIdx.x));
  }
}

// The fibers' stacks are among the library's variables.
void check_access(const void* address, std::size_t bytes) {
  if (block.library.holds(address) || !block.running || block.arguments.holds(address)) return;
  if (block.shared.holds(address)) {
    const Extent launched{.first = block.shared.first, .bytes = block.shape.shared_bytes};
    if (!launched.holds(static_cast<const std::byte*>(address) + bytes - 1))
      fail_in_kernel("a kernel reaches past its shared memory");
  } else if (!is_allocated(address, bytes) && !block.thread_local_variables.holds(address)) {
    fail_in_kernel(is_device_address(address) ? "a kernel reaches outside an allocation"
                                              : "a kernel reaches the host's memory");
  }
}

}  // namespace

cudaError_t allow_shared_bytes(const void* kernel, int bytes) {
  if (static_cast<std::size_t>(bytes) > kMostSharedBytes) return report(cudaErrorInvalidValue);
  const auto lock = lock_device();
  allowed_shared_bytes[kernel] = bytes;
  return cudaSuccess;
}

cudaError_t launch(const Launch& shape, std::span<const std::byte> arguments) {
  const auto lock = lock_device();
  if (shape.blocks == 0 || shape.blocks >> 31 != 0 || shape.threads == 0 || shape.threads > kMostThreads ||
      shape.threads % kWarpSize != 0)
    return report(cudaErrorInvalidConfiguration);
  if (shape.shared_bytes > allowed_shared_bytes.try_emplace(shape.kernel, kUsualSharedBytes).first->second ||
      arguments.size() > kMostArgumentBytes)
    return report(cudaErrorInvalidValue);
  static unsigned launches = 0;
  const std::string_view order = text_setting("EMULATED_ORDER");
  const bool descending = order.empty() ? ++launches % 2 == 0 : order == "descending";
  return enqueue([=, kept = std::vector(std::from_range, arguments)] {
    run_launch(shape, {.first = kept.data(), .bytes = kept.size()}, descending);
  });
}

void wait_for_block() {
  if (!block.skips_barriers) stop_at(Stop::BlockBarrier);
}

void wait_for_warp() { stop_at(Stop::WarpBarrier); }

float shuffle(unsigned mask, float value, int distance) {
  if (mask != ~0U) fail_in_kernel("only shuffles of a whole warp are emulated");
  std::array<float, kMostThreads>& offered = block.offered[block.warp_rounds % 2];
  offered[threadIdx.x] = value;
  stop_at(Stop::Shuffle);
  return offered[threadIdx.x ^ static_cast<unsigned>(distance)];
}

// The other fibers are left where they are. They never run again, since a failed stream takes no more work.
void fail_in_kernel(const char* cause) {
  block.failure = cause;
  resume(block.host);
}

}  // namespace emulation

// The kernels are compiled to call these before each of their reads and writes.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
#define CHECKED_ACCESS(name, bytes) \
  void __asan_##name##_noabort(const void* address) { emulation::check_access(address, bytes); }
CHECKED_ACCESS(load1, 1)
CHECKED_ACCESS(load2, 2)
CHECKED_ACCESS(load4, 4)
CHECKED_ACCESS(load8, 8)
CHECKED_ACCESS(load16, 16)
CHECKED_ACCESS(store1, 1)
CHECKED_ACCESS(store2, 2)
CHECKED_ACCESS(store4, 4)
CHECKED_ACCESS(store8, 8)
CHECKED_ACCESS(store16, 16)
void __asan_loadN_noabort(const void* address, std::size_t bytes) { emulation::check_access(address, bytes); }
void __asan_storeN_noabort(const void* address, std::size_t bytes) {
  emulation::check_access(address, bytes);
}
void __asan_handle_no_return() {}
}
// NOLINTEND(readability-identifier-naming)
