#include <algorithm>
#include <limits>

#include "kernels/cuda_kernels.h"
#include "kernels/cuda_lanes.cuh"

namespace circuitsweep::kernels {
namespace {

constexpr int kBlock = 256;
// A launch that needs more shared memory than this must opt in, with cudaFuncSetAttribute.
constexpr std::int64_t kUsualSharedBytes = 40 << 10;

// A kernel whose rows are only d_head wide gets a warp for each row, and any other gets a whole block.
template <class K>
concept HeadSized = K::kHeadSized;

// A block takes one job of a few neighbouring rows, a team of threads to each row.
template <int kTeam, class K>
__global__ void __launch_bounds__(kBlock)
    run_teams(const __grid_constant__ K kernel, int rows, int jobs, int scratch) {
  extern __shared__ float4 shared[];
  const int team = static_cast<int>(threadIdx.x) / kTeam;
  const int row = static_cast<int>(blockIdx.x / jobs * (blockDim.x / kTeam)) + team;
  if (row >= rows) return;
  kernel(CudaLanes<kTeam>(reinterpret_cast<float*>(shared) + team * scratch), row,
         static_cast<int>(blockIdx.x % jobs));
}

template <class K>
void launch_one(const K& kernel, const Grid& grid) {
  constexpr int kTeam = HeadSized<K> ? kWarp : kBlock;
  const std::int64_t scratch = round_up(grid.scratch, 4);
  const std::int64_t teams =
      std::clamp<std::int64_t>(kUsualSharedBytes / (4 * scratch + 1), 1, kBlock / kTeam);
  const std::int64_t bytes = 4 * scratch * teams;
  const std::int64_t blocks = ceil_div(grid.rows, teams) * grid.jobs;
  if (blocks > std::numeric_limits<int>::max())
    throw std::runtime_error("CUDA: too many tasks for one launch");
  if (bytes > kUsualSharedBytes &&
      cudaFuncSetAttribute(run_teams<kTeam, K>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                           static_cast<int>(bytes)) != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    throw std::runtime_error("a prompt or a list of answers is too long for this GPU's shared memory");
  }
  run_teams<kTeam><<<blocks, teams * kTeam, bytes>>>(kernel, static_cast<int>(grid.rows),
                                                     static_cast<int>(grid.jobs), static_cast<int>(scratch));
  check_cuda(cudaGetLastError());
}

}  // namespace

void launch(const Kernel& kernel, const Grid& grid) {
  std::visit([&](const auto& chosen) { launch_one(chosen, grid); }, kernel);
}

}  // namespace circuitsweep::kernels
