// The real kernels, after what nvcc would have declared for them.

#include <cuda_runtime.h>

#include "cuda/kernels.cu"
