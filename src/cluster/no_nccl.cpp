#include "circuitsweep/error.h"
#include "cluster/nccl.h"

namespace circuitsweep {

std::unique_ptr<Collective> nccl_collective(const Group& /*group*/, int /*gpu*/,
                                            std::chrono::seconds /*timeout*/) {
  throw InputError("this build of circuitsweep has no NCCL support");
}

}  // namespace circuitsweep
