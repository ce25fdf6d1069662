// The driver, the list of cards, and errors.

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "emulation/device.h"
#include "emulation/settings.h"

namespace emulation {
namespace {

thread_local int current_ordinal = 0;
thread_local cudaError_t last_error = cudaSuccess;

std::vector<int> number_list(std::string_view text) {
  std::vector<int> numbers;
  for (const auto word : text | std::views::split(','))
    numbers.push_back(std::stoi(std::string(std::from_range, word)));
  return numbers;
}

int driver_version() { return static_cast<int>(number_setting("EMULATED_DRIVER", CUDART_VERSION)); }

}  // namespace

std::vector<int> visible_cards() {
  const char* listed = std::getenv("CUDA_VISIBLE_DEVICES");
  if (listed == nullptr) return std::views::iota(0, card_count()) | std::ranges::to<std::vector>();
  return number_list(listed) |
         std::views::take_while([](int card) { return card >= 0 && card < card_count(); }) |
         std::ranges::to<std::vector>();
}

int current_card() { return visible_cards().at(current_ordinal); }

int capability_of(int card) {
  const std::vector<int> capabilities = number_list(text_setting("EMULATED_CAPABILITY"));
  return capabilities.empty() ? 90 : capabilities[card % capabilities.size()];
}

cudaError_t report(cudaError_t status) { return status == cudaSuccess ? status : last_error = status; }

}  // namespace emulation

using namespace emulation;

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorLaunchFailure:
      return failure().c_str();
    default:
      return "invalid argument";
  }
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = driver_version();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (driver_version() < CUDART_VERSION) return report(cudaErrorInsufficientDriver);
  *count = static_cast<int>(visible_cards().size());
  return report(*count == 0 ? cudaErrorNoDevice : cudaSuccess);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const int card = visible_cards().at(device);
  const int capability = capability_of(card);
  *properties = {.totalGlobalMem = static_cast<std::size_t>(number_setting("EMULATED_MEMORY", 80e9)),
                 .major = capability / 10,
                 .minor = capability % 10,
                 .memoryPoolsSupported = 1};
  std::format_to(properties->name, "Emulated GPU sm_{}", capability);
  std::ranges::fill(properties->uuid.bytes, static_cast<char>(card));
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= std::ssize(visible_cards())) return report(cudaErrorInvalidDevice);
  current_ordinal = device;
  return cudaSuccess;
}
