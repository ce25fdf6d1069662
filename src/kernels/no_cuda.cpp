#include "circuitsweep/error.h"
#include "kernels/backend.h"

namespace circuitsweep {

bool built_with_cuda() { return false; }

std::vector<Gpu> visible_gpus() { return {}; }

bool gpu_is_sound() { return false; }

void use_gpu(int /*index*/) { throw InputError("this build of circuitsweep has no CUDA support"); }

std::unique_ptr<kernels::Backend> kernels::cuda_backend(int index) {
  use_gpu(index);
  return nullptr;
}

}  // namespace circuitsweep
