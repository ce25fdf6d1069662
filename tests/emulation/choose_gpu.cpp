// Linked into test programs. It makes them, and the programs that they start, use the emulated GPU unless
// CIRCUITSWEEP_TEST_REAL_GPU is set.

#include <cstdlib>

namespace {

[[gnu::constructor]] void choose_gpu() {
  if (std::getenv("CIRCUITSWEEP_TEST_REAL_GPU") == nullptr)
    setenv("CIRCUITSWEEP_CUDA_LIBRARY", EMULATED_CUDA_LIBRARY, 1);
}

}  // namespace
