#pragma once

// What the CUDA library (src/cuda) offers. It is a shared library that the program loads when it first looks
// for GPUs, so one program serves machines with any driver or with none.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "circuitsweep/device.h"

namespace circuitsweep {
namespace kernels {
class Backend;
}

namespace gpu {

// What one CUDA library finds on this machine.
struct Survey {
  std::string cuda;       // the library's version of CUDA, such as "12.9"; empty if no library loads
  std::string driver;     // the newest version of CUDA that the driver knows; empty without a driver
  std::vector<Gpu> gpus;  // those that the library can use
  // Why the library cannot be used, or why it leaves out a card. Each problem names its remedy. A machine
  // without a driver or without a card has no problem.
  std::vector<std::string> problems;
};

// `rows` runs of `bytes` bytes, whose starts lie `pitch` bytes apart.
struct Region {
  void* data = nullptr;
  std::size_t bytes = 0;
  std::size_t rows = 1;
  std::size_t pitch = bytes;
};

// NCCL's transfers between the GPUs of several ranks. Every rank makes each call, in the same order.
class Communicator {
 public:
  virtual ~Communicator() = default;
  virtual void sum(std::span<std::int64_t> on_host) = 0;
  virtual void broadcast(std::span<std::byte> on_gpu) = 0;  // from rank 0
};

struct Membership {
  std::string id;  // from one rank's new_communicator_id()
  int rank = 0;
  int ranks = 1;
  std::chrono::seconds timeout{};  // for each transfer
};

// `gpu` is always an index into Survey::gpus. The work on one GPU runs in the order of the calls, from any
// thread. A failure throws std::runtime_error, possibly from a later call than the one that caused it.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual const Survey& survey() const = 0;
  virtual std::size_t free_memory(int gpu) = 0;
  // Waits for the GPU, and says whether it still works. After some errors, every later call fails too.
  virtual bool is_sound(int gpu) = 0;

  // The memory may be released as soon as the last work that uses it has been started.
  virtual std::shared_ptr<void> allocate(int gpu, std::size_t bytes) = 0;
  virtual void zero(int gpu, const Region& region) = 0;
  // Copies between the host and the GPU, in either direction, once all earlier work is done.
  virtual void copy(int gpu, const Region& from, const Region& to) = 0;
  // Copies a few bytes to the GPU without waiting for it. The caller may reuse `from` at once.
  virtual void send(int gpu, std::span<const std::byte> from, void* to) = 0;

  virtual std::unique_ptr<kernels::Backend> backend(int gpu) = 0;
  // Marks the present point in the GPU's work. The result waits for that point, and gives its time in
  // seconds.
  virtual std::function<double()> mark_time(int gpu) = 0;

  virtual std::string new_communicator_id() = 0;
  virtual std::unique_ptr<Communicator> join(int gpu, const Membership& membership) = 0;
};

// The survey of the installed library. CIRCUITSWEEP_CUDA and CIRCUITSWEEP_CUDA_LIBRARY choose it
// (docs/gpu.md).
const Survey& survey();
// That library. Throws InputError if it has no GPU.
Runtime& runtime();

}  // namespace gpu
}  // namespace circuitsweep

// The one symbol that a CUDA library exports. The result lasts until the process ends. It is null if
// `interface`, the caller's CIRCUITSWEEP_GPU_INTERFACE, shows that the two were built from different headers.
extern "C" [[gnu::visibility("default")]] circuitsweep::gpu::Runtime* circuitsweep_gpu_runtime(
    const char* interface);
