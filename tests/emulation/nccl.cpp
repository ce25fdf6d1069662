// NCCL over MPI, for a communicator that does not block.

#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <memory>
#include <optional>
#include <set>

#include "emulation/device.h"
#include "emulation/settings.h"

struct ncclComm {
  MPI_Comm world = MPI_COMM_NULL;  // null for a lone rank, which may not have started MPI
  int rank = 0;
  int ranks = 1;
  int transfers = 0;
  int polls_left = 0;              // before the present call has reached the stream
  std::function<void()> deferred;  // that call
  ncclResult_t error = ncclSuccess;
  std::shared_ptr<bool> aborted = std::make_shared<bool>(false);
};

namespace emulation {
namespace {

constexpr std::string_view kId{"emulated\0id", 11};  // a real one holds zeros too
const char* last_message = "";

ncclResult_t fail(ncclComm& communicator, ncclResult_t error, const char* message) {
  last_message = message;
  return communicator.error = error;
}

// NCCL refuses two ranks on one card, and fails if a rank cannot see the card of another rank of its node.
ncclResult_t check_cards(ncclComm& communicator) {
  const int own = current_card();
  std::vector<int> cards(communicator.ranks);
  MPI_Allgather(&own, 1, MPI_INT, cards.data(), 1, MPI_INT, communicator.world);
  if (std::set(std::from_range, cards).size() < cards.size())
    return fail(communicator, ncclInvalidUsage, "Duplicate GPU detected");
  if (!std::ranges::all_of(cards, [](int card) { return std::ranges::contains(visible_cards(), card); }))
    return fail(communicator, ncclUnhandledCudaError, "Cuda failure 101 'invalid device ordinal'");
  return ncclInProgress;
}

struct Transfer {
  const void* from;
  void* to;
  std::size_t count;
  std::optional<int> root;  // of a broadcast of bytes; none for a sum of 64-bit integers
  std::vector<std::int64_t> staged;
  std::optional<MPI_Request> request;

  std::size_t bytes() const { return root ? count : count * sizeof(std::int64_t); }

  // Starts the transfer or checks on it, and says whether it is done.
  bool attempt(MPI_Comm world) {
    if (!request) start(world);
    int done = 1;
    if (world != MPI_COMM_NULL) MPI_Test(&*request, &done, MPI_STATUS_IGNORE);
    if (done == 0) return false;
    if (!root && has_fault("wrong-sum")) ++staged.back();
    check_allocated(to, bytes(), "NCCL");
    std::memcpy(to, staged.data(), bytes());
    return true;
  }

  void start(MPI_Comm world) {
    check_allocated(from, bytes(), "NCCL");
    staged.resize(root ? count / sizeof(std::int64_t) + 1 : count);
    std::memcpy(staged.data(), from, bytes());
    request = MPI_REQUEST_NULL;
    if (world == MPI_COMM_NULL) return;
    if (root) {
      MPI_Ibcast(staged.data(), static_cast<int>(count), MPI_BYTE, *root, world, &*request);
    } else {
      MPI_Iallreduce(MPI_IN_PLACE, staged.data(), static_cast<int>(count), MPI_INT64_T, MPI_SUM, world,
                     &*request);
    }
  }
};

ncclResult_t begin(ncclComm& communicator, const Transfer& transfer) {
  if (communicator.polls_left > 0)
    return fail(communicator, ncclInvalidUsage, "the last call is still in progress");
  const bool due = communicator.transfers++ == number_setting("EMULATED_FAULT_AT", 0);
  const bool struck = due && communicator.rank == communicator.ranks - 1;
  if (struck && has_fault("dead-peer")) static_cast<void>(std::raise(SIGKILL));
  const bool errs = struck && has_fault("nccl-error");
  const bool silent = errs || (struck && has_fault("silent-peer"));
  communicator.polls_left = 3;
  communicator.deferred = [=, &communicator] {
    if (errs) fail(communicator, ncclRemoteError, "injected by the emulation");
    // MPI may still write to a transfer that was aborted, so that one is never deleted.
    enqueue_wait([silent, pending = new Transfer(transfer), world = communicator.world,
                  aborted = communicator.aborted] {
      if (*aborted) return true;
      if (silent || !pending->attempt(world)) return false;
      delete pending;
      return true;
    });
  };
  return ncclInProgress;
}

}  // namespace
}  // namespace emulation

using namespace emulation;

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t) { return last_message; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  kId.copy(id->internal, kId.size());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  ncclComm& made =
      *(*communicator = new ncclComm{.rank = rank, .ranks = ranks, .polls_left = 3, .deferred = [] {}});
  if (config->blocking != 0 || std::string_view(id.internal, kId.size()) != kId)
    return fail(made, ncclInvalidUsage, "the id is not the root's, or the communicator blocks");
  if (ranks == 1) return ncclInProgress;
  MPI_Comm_dup(MPI_COMM_WORLD, &made.world);
  return check_cards(made);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  if (communicator->polls_left == 1) communicator->deferred();
  communicator->polls_left = std::max(communicator->polls_left - 1, 0);
  *state = communicator->polls_left > 0 ? ncclInProgress : communicator->error;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  *communicator->aborted = true;
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t,
                           ncclComm_t communicator, cudaStream_t) {
  if (type != ncclInt64)
    return fail(*communicator, ncclInvalidUsage, "only sums of 64-bit integers are emulated");
  return begin(*communicator, {.from = from, .to = to, .count = count});
}

ncclResult_t ncclBroadcast(const void* from, void* to, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t) {
  if (type != ncclUint8)
    return fail(*communicator, ncclInvalidUsage, "only broadcasts of bytes are emulated");
  return begin(*communicator, {.from = from, .to = to, .count = count, .root = root});
}
