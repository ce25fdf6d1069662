// Finds the GPUs that this library can use, and implements gpu::Runtime on them.

#include <format>
#include <map>

#include "cuda/card.h"
#include "cuda/kernels.h"

namespace circuitsweep::cuda {
namespace {

// CUDA numbers its version 12.9 as 12090.
std::string version_name(int version) { return std::format("{}.{}", version / 1000, version % 1000 / 10); }
std::string capability_name(int capability) { return std::format("{}.{}", capability / 10, capability % 10); }

constexpr bool kIsOldestCuda = CUDART_VERSION < 13000;
constexpr const char* kUseOlderCuda =
    "build the library for CUDA 12.9, by running ./circuitsweep with CIRCUITSWEEP_CUDA=12";

std::string start_up_problem(cudaError_t status, const gpu::Survey& survey) {
  if (status != cudaErrorInsufficientDriver) {
    return std::format(
        "CUDA {} does not start with the driver for CUDA {}: {}; check the driver with nvidia-smi",
        survey.cuda, survey.driver, cudaGetErrorString(status));
  }
  return std::format("the NVIDIA driver supports CUDA {}, and circuitsweep's library is for CUDA {}; {}",
                     survey.driver, survey.cuda,
                     kIsOldestCuda ? "install driver 525 or later" : kUseOlderCuda);
}

// Empty if the card can be used.
std::string card_problem(const Gpu& gpu, const cudaDeviceProp& properties) {
  constexpr int kLowestInOlderCuda = 70;
  if (gpu.capability < lowest_capability()) {
    return std::format(
        "{} has compute capability {}, and circuitsweep's library needs {}; {}", gpu.name,
        capability_name(gpu.capability), capability_name(lowest_capability()),
        !kIsOldestCuda && gpu.capability >= kLowestInOlderCuda ? kUseOlderCuda : "use a newer card");
  }
  if (properties.memoryPoolsSupported == 0)
    return std::format("{} has no CUDA memory pools; on a virtual GPU, turn on unified memory", gpu.name);
  return {};
}

Gpu describe(const cudaDeviceProp& properties) {
  Gpu gpu{.name = properties.name,
          .memory = properties.totalGlobalMem,
          .capability = 10 * properties.major + properties.minor};
  for (const char byte : properties.uuid.bytes)
    gpu.uuid += std::format("{:02x}", static_cast<unsigned char>(byte));
  return gpu;
}

class CudaRuntime final : public gpu::Runtime {
 public:
  CudaRuntime() {
    survey_.cuda = version_name(CUDART_VERSION);
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return;
    survey_.driver = version_name(driver);
    if (const cudaError_t status = find_cards(); status != cudaSuccess && status != cudaErrorNoDevice)
      survey_.problems.push_back(start_up_problem(status, survey_));
  }

  const gpu::Survey& survey() const override { return survey_; }
  std::size_t free_memory(int gpu) override { return card(gpu).free_memory(); }
  bool is_sound(int gpu) override {
    return cudaSetDevice(ordinals_.at(gpu)) == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
  }

  std::shared_ptr<void> allocate(int gpu, std::size_t bytes) override { return card(gpu).allocate(bytes); }

  // CUDA limits the pitch of its two-dimensional calls to 2 GiB, which a single run may exceed.
  void zero(int gpu, const gpu::Region& region) override {
    card(gpu).select();
    check_cuda(region.rows == 1
                   ? cudaMemsetAsync(region.data, 0, region.bytes, nullptr)
                   : cudaMemset2DAsync(region.data, region.pitch, 0, region.bytes, region.rows, nullptr));
  }

  void copy(int gpu, const gpu::Region& from, const gpu::Region& to) override {
    card(gpu).select();
    check_cuda(from.rows == 1 ? cudaMemcpy(to.data, from.data, from.bytes, cudaMemcpyDefault)
                              : cudaMemcpy2D(to.data, to.pitch, from.data, from.pitch, from.bytes, from.rows,
                                             cudaMemcpyDefault));
  }

  void send(int gpu, std::span<const std::byte> from, void* to) override { card(gpu).send(from, to); }

  std::unique_ptr<kernels::Backend> backend(int gpu) override { return make_backend(card(gpu)); }

  std::function<double()> mark_time(int gpu) override {
    card(gpu).select();
    cudaEvent_t created = nullptr;
    check_cuda(cudaEventCreate(&created));
    const std::shared_ptr<CUevent_st> event(created, cudaEventDestroy);
    check_cuda(cudaEventRecord(created, nullptr));
    const std::scoped_lock lock(mutex_);
    return [event, first = first_marks_.try_emplace(gpu, event).first->second] {
      float milliseconds = 0;
      check_cuda(cudaEventSynchronize(event.get()));
      check_cuda(cudaEventElapsedTime(&milliseconds, first.get(), event.get()));
      return milliseconds / 1000.0;
    };
  }

  std::string new_communicator_id() override { return cuda::new_communicator_id(); }
  std::unique_ptr<gpu::Communicator> join(int gpu, const gpu::Membership& membership) override {
    return cuda::join(card(gpu), membership);
  }

 private:
  cudaError_t find_cards() {
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) return status;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      cudaDeviceProp properties{};
      if (const cudaError_t status = cudaGetDeviceProperties(&properties, ordinal); status != cudaSuccess)
        return status;
      const Gpu gpu = describe(properties);
      if (std::string problem = card_problem(gpu, properties); !problem.empty()) {
        survey_.problems.push_back(std::move(problem));
        continue;
      }
      survey_.gpus.push_back(gpu);
      ordinals_.push_back(ordinal);
    }
    return cudaSuccess;
  }

  // A card is opened on first use, since that takes memory on it.
  Card& card(int gpu) {
    const std::scoped_lock lock(mutex_);
    return cards_.try_emplace(gpu, ordinals_.at(gpu)).first->second;
  }

  gpu::Survey survey_;
  std::vector<int> ordinals_;  // CUDA's number for each of the survey's GPUs
  std::mutex mutex_;           // for the members below
  std::map<int, Card> cards_;
  std::map<int, std::shared_ptr<CUevent_st>> first_marks_;
};

}  // namespace
}  // namespace circuitsweep::cuda

// It is never destroyed, because CUDA may have shut down before static objects are.
circuitsweep::gpu::Runtime* circuitsweep_gpu_runtime(const char* interface) {
  if (std::string_view(interface) != CIRCUITSWEEP_GPU_INTERFACE) return nullptr;
  static auto* const kRuntime = new circuitsweep::cuda::CudaRuntime;
  return kRuntime;
}
