#pragma once

// The emulated cards' stream and memory.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace emulation {

// cards.cpp
std::vector<int> visible_cards();  // by CUDA's ordinal, their numbers in the machine
int current_card();                // this thread's
int capability_of(int card);
// Keeps an error for cudaGetLastError, and returns it.
cudaError_t report(cudaError_t status);

// stream.cpp. Work waits in one queue until the host waits for it, which is the latest that a GPU could run
// it. So a host that reads a result too early, or overwrites a pinned buffer too early, gets wrong numbers.
std::unique_lock<std::recursive_mutex> lock_device();  // for all the state of the emulation
// `work` fails by throwing std::runtime_error. As on a GPU, every later call then fails too.
cudaError_t enqueue(std::function<void()> work);
// The stream goes no further until `done` is true.
cudaError_t enqueue_wait(std::function<bool()> done);
cudaError_t drain();
int running_card();  // of the work under way
const std::string& failure();

// memory.cpp. The host faults if it touches the memory while it is closed.
void set_memory_open(bool open);
bool is_device_address(const void* address);
// Whether these bytes lie within one live allocation of the running card.
bool is_allocated(const void* address, std::size_t bytes);
// Throws std::runtime_error, which names `what`, unless they do.
void check_allocated(const void* address, std::size_t bytes, const char* what);

}  // namespace emulation
