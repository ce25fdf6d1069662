#include "cluster/nccl.h"

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstring>
#include <format>
#include <ranges>
#include <stdexcept>

#include "cluster/wait.h"
#include "kernels/cuda_kernels.h"

namespace circuitsweep {
namespace {

using kernels::check_cuda;

void check_nccl(ncclResult_t result) {
  if (result != ncclSuccess && result != ncclInProgress) {
    throw std::runtime_error(
        std::format("NCCL: {}: {}", ncclGetErrorString(result), ncclGetLastError(nullptr)));
  }
}

// Uses the default stream, so that transfers run after whatever wrote the weights. The communicator does not
// block and every wait polls, because an operation whose peer has died ends only if it is aborted.
class NcclCollective final : public Collective {
 public:
  NcclCollective(const Group& group, int gpu, std::chrono::seconds timeout)
      : group_(group), gpu_(gpu), timeout_(timeout) {
    ncclUniqueId id{};
    together(group, [&] {
      check_cuda(cudaSetDevice(gpu));
      void* memory = nullptr;
      check_cuda(cudaMalloc(&memory, kPiece * sizeof(std::int64_t)));
      staging_.reset(memory);
      if (group.is_root()) check_nccl(ncclGetUniqueId(&id));
    });
    std::memcpy(id.internal, group.broadcast({id.internal, sizeof(id.internal)}).data(), sizeof(id.internal));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t communicator = nullptr;
    const ncclResult_t started =
        ncclCommInitRankConfig(&communicator, group.size(), id, group.rank(), &config);
    communicator_.reset(communicator);
    finish(started);
  }

  void sum(std::span<std::int64_t> values) override {
    begin();
    void* staged = staging_.get();
    for (const std::span<std::int64_t> piece : values | std::views::chunk(kPiece)) {
      check_cuda(cudaMemcpy(staged, piece.data(), piece.size_bytes(), cudaMemcpyHostToDevice));
      finish(ncclAllReduce(staged, staged, piece.size(), ncclInt64, ncclSum, communicator_.get(), nullptr));
      check_cuda(cudaMemcpy(piece.data(), staged, piece.size_bytes(), cudaMemcpyDeviceToHost));
    }
  }

  void broadcast(std::span<std::byte> weights) override {
    begin();
    finish(ncclBroadcast(weights.data(), weights.data(), weights.size(), ncclUint8, 0, communicator_.get(),
                         nullptr));
  }

 private:
  static constexpr std::size_t kPiece = std::size_t{1} << 21;

  struct Abort {  // Unlike ncclCommDestroy, ncclCommAbort waits for no peer.
    void operator()(ncclComm_t communicator) const { ncclCommAbort(communicator); }
  };
  struct Free {
    void operator()(void* memory) const { cudaFree(memory); }
  };

  // A rank may be hours behind the others, so ranks meet here before the time-out of a transfer starts.
  void begin() const {
    group_.barrier();
    check_cuda(cudaSetDevice(gpu_));
  }

  // On failure, aborts before unwinding, which would wait for the device and so for the stuck operation.
  void finish(ncclResult_t started) {
    try {
      wait_for(started);
    } catch (...) {
      communicator_.reset();
      throw;
    }
  }

  void wait_for(ncclResult_t started) const {
    check_nccl(started);
    const auto done = [&] {
      ncclResult_t state = ncclSuccess;
      check_nccl(ncclCommGetAsyncError(communicator_.get(), &state));
      check_nccl(state);
      if (state == ncclInProgress) return false;
      const cudaError_t stream = cudaStreamQuery(nullptr);
      if (stream != cudaErrorNotReady) check_cuda(stream);
      return stream == cudaSuccess;
    };
    if (!sleep_until(done, timeout_)) {
      throw std::runtime_error(
          std::format("NCCL: the other ranks did not answer within {} s", timeout_.count()));
    }
  }

  const Group& group_;
  int gpu_;
  std::chrono::seconds timeout_;
  std::unique_ptr<void, Free> staging_;
  std::unique_ptr<ncclComm, Abort> communicator_;
};

}  // namespace

std::unique_ptr<Collective> nccl_collective(const Group& group, int gpu, std::chrono::seconds timeout) {
  return std::make_unique<NcclCollective>(group, gpu, timeout);
}

}  // namespace circuitsweep
