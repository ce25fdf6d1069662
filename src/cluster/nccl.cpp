#include "cluster/nccl.h"

#include "gpu/runtime.h"

namespace circuitsweep {
namespace {

// A rank may be hours behind the others, so the ranks meet before the time-out of a transfer starts.
class NcclCollective final : public Collective {
 public:
  NcclCollective(const Group& group, int gpu, std::chrono::seconds timeout) : group_(group) {
    std::string id;
    together(group, [&] {
      if (group.is_root()) id = gpu::runtime().new_communicator_id();
    });
    communicator_ = gpu::runtime().join(
        gpu, {.id = group.broadcast(id), .rank = group.rank(), .ranks = group.size(), .timeout = timeout});
  }

  void sum(std::span<std::int64_t> values) override {
    group_.barrier();
    communicator_->sum(values);
  }

  void broadcast(std::span<std::byte> weights) override {
    group_.barrier();
    communicator_->broadcast(weights);
  }

 private:
  const Group& group_;
  std::unique_ptr<gpu::Communicator> communicator_;
};

}  // namespace

std::unique_ptr<Collective> nccl_collective(const Group& group, int gpu, std::chrono::seconds timeout) {
  return std::make_unique<NcclCollective>(group, gpu, timeout);
}

}  // namespace circuitsweep
