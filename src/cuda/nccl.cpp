#include <nccl.h>

#include <format>
#include <ranges>
#include <stdexcept>

#include "cluster/wait.h"
#include "cuda/card.h"
#include "cuda/kernels.h"

namespace circuitsweep::cuda {
namespace {

void check_nccl(ncclResult_t result) {
  if (result != ncclSuccess && result != ncclInProgress) {
    throw std::runtime_error(
        std::format("NCCL: {}: {}", ncclGetErrorString(result), ncclGetLastError(nullptr)));
  }
}

// Uses the default stream, so that transfers run after whatever wrote the weights. The communicator does not
// block and every wait polls, because an operation whose peer has died ends only if it is aborted.
class NcclCommunicator final : public gpu::Communicator {
 public:
  NcclCommunicator(Card& card, const gpu::Membership& membership)
      : card_(card), timeout_(membership.timeout), staging_(card.allocate(kPiece * sizeof(std::int64_t))) {
    ncclUniqueId id{};
    membership.id.copy(id.internal, sizeof(id.internal));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t communicator = nullptr;
    const ncclResult_t started =
        ncclCommInitRankConfig(&communicator, membership.ranks, id, membership.rank, &config);
    communicator_.reset(communicator);
    finish(started);
  }

  void sum(std::span<std::int64_t> values) override {
    card_.select();
    void* staged = staging_.get();
    for (const std::span<std::int64_t> piece : values | std::views::chunk(kPiece)) {
      check_cuda(cudaMemcpy(staged, piece.data(), piece.size_bytes(), cudaMemcpyHostToDevice));
      finish(ncclAllReduce(staged, staged, piece.size(), ncclInt64, ncclSum, communicator_.get(), nullptr));
      check_cuda(cudaMemcpy(piece.data(), staged, piece.size_bytes(), cudaMemcpyDeviceToHost));
    }
  }

  void broadcast(std::span<std::byte> weights) override {
    card_.select();
    finish(ncclBroadcast(weights.data(), weights.data(), weights.size(), ncclUint8, 0, communicator_.get(),
                         nullptr));
  }

 private:
  static constexpr std::size_t kPiece = std::size_t{1} << 21;

  struct Abort {  // Unlike ncclCommDestroy, ncclCommAbort waits for no peer.
    void operator()(ncclComm_t communicator) const { ncclCommAbort(communicator); }
  };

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
      // CUDA may keep "not ready" as its last error, which the next launch would report.
      check_cuda(stream == cudaErrorNotReady ? cudaSuccess : stream);
      static_cast<void>(cudaGetLastError());
      return stream == cudaSuccess;
    };
    if (!sleep_until(done, timeout_)) {
      throw std::runtime_error(
          std::format("NCCL: the other ranks did not answer within {} s", timeout_.count()));
    }
  }

  Card& card_;
  std::chrono::seconds timeout_;
  std::shared_ptr<void> staging_;
  std::unique_ptr<ncclComm, Abort> communicator_;
};

}  // namespace

std::string new_communicator_id() {
  ncclUniqueId id{};
  check_nccl(ncclGetUniqueId(&id));
  return {id.internal, sizeof(id.internal)};
}

std::unique_ptr<gpu::Communicator> join(Card& card, const gpu::Membership& membership) {
  return std::make_unique<NcclCommunicator>(card, membership);
}

}  // namespace circuitsweep::cuda
