#include <algorithm>
#include <limits>

#include "cuda/kernels.h"
#include "cuda/lanes.cuh"

extern __shared__ float4 dynamic_shared[];  // NOLINT(modernize-avoid-c-arrays)

namespace circuitsweep::cuda {
namespace {

using kernels::ceil_div;
using kernels::Grid;
using kernels::round_up;

constexpr int kWarpsInBlock = 8;  // where each warp is a team
// A launch that needs more shared memory than this must opt in, with cudaFuncSetAttribute.
constexpr std::int64_t kUsualSharedBytes = 40 << 10;

// A kernel whose rows are only d_head wide gets a warp for each row, and any other gets a whole block.
template <class K>
concept HeadSized = K::kHeadSized;

// A block takes one job of a few neighbouring rows, a team of threads to each row.
template <Team kTeam, class K>
__global__ void __launch_bounds__(kTeam == Team::Warp ? kWarpsInBlock * kWarp : kLargestBlock)
    run_teams(const __grid_constant__ K kernel, int rows, int jobs, int scratch) {
  const int teams = kTeam == Team::Warp ? static_cast<int>(blockDim.x) / kWarp : 1;
  const int team = kTeam == Team::Warp ? static_cast<int>(threadIdx.x) / kWarp : 0;
  const int row = static_cast<int>(blockIdx.x) / jobs * teams + team;
  if (row >= rows) return;
  kernel(CudaLanes<kTeam>(reinterpret_cast<float*>(dynamic_shared) + team * scratch), row,
         static_cast<int>(blockIdx.x) % jobs);
}

template <class Function>
void allow_shared_bytes(Function* kernel, std::int64_t bytes) {
  const cudaError_t status =
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes));
  if (status == cudaErrorInvalidValue) {
    static_cast<void>(cudaGetLastError());
    throw std::runtime_error("a prompt or a list of answers is too long for this GPU's shared memory");
  }
  check_cuda(status);
}

template <class K>
void launch_one(const K& kernel, const Grid& grid) {
  constexpr Team kTeam = HeadSized<K> ? Team::Warp : Team::Block;
  const std::int64_t scratch = round_up(grid.scratch, 4);
  std::int64_t teams = 1;
  std::int64_t team_size = kWarp;
  if constexpr (kTeam == Team::Warp) {
    teams = std::clamp<std::int64_t>(kUsualSharedBytes / (4 * scratch + 1), 1, kWarpsInBlock);
  } else {
    team_size = std::clamp<std::int64_t>(round_up(ceil_div(grid.width, kColumnsPerThread), kWarp), kWarp,
                                         kLargestBlock);
  }
  const std::int64_t bytes = 4 * scratch * teams;
  const std::int64_t blocks = ceil_div(grid.rows, teams) * grid.jobs;
  if (blocks > std::numeric_limits<int>::max())
    throw std::runtime_error("CUDA: too many tasks for one launch");
  if (bytes > kUsualSharedBytes) allow_shared_bytes(run_teams<kTeam, K>, bytes);
  const cudaLaunchConfig_t shape{.gridDim = dim3(static_cast<unsigned>(blocks)),
                                 .blockDim = dim3(static_cast<unsigned>(teams * team_size)),
                                 .dynamicSmemBytes = static_cast<std::size_t>(bytes)};
  check_cuda(cudaLaunchKernelEx(&shape, run_teams<kTeam, K>, kernel, static_cast<int>(grid.rows),
                                static_cast<int>(grid.jobs), static_cast<int>(scratch)));
}

}  // namespace

void launch(const kernels::Kernel& kernel, const Grid& grid) {
  std::visit([&](const auto& chosen) { launch_one(chosen, grid); }, kernel);
}

int lowest_capability() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace circuitsweep::cuda
