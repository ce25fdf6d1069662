// Each kernel is compiled for several instruction sets and chosen at run time, because a cluster's login
// and compute nodes often differ. `flatten` inlines the whole kernel, which compiles it for that set.

#include "kernels/cpu_kernels.h"

#include <concepts>

#include "kernels/cpu_lanes.h"

namespace circuitsweep::kernels {
namespace {

// In attention, neighbouring rows of one head read the same keys and values, so the rows are the inner loop.
// Other kernels have the jobs as the inner loop, because a row's jobs lie side by side in memory.
template <class K>
concept ReadsKeys = std::same_as<decltype(K::shape), AttentionShape>;

template <int kWidth, class K>
void loop(const K& shared, GridRows rows, CpuLanes<kWidth> lanes) {
  const K kernel = shared;  // a local copy, which no store can alias

  const int together = ReadsKeys<K> ? rows.end_row - rows.first_row : 1;
  for (int first = rows.first_row; first < rows.end_row; first += together) {
    for (int job = 0; job < rows.jobs; ++job) {
      for (int row = first; row < first + together; ++row) kernel(lanes, row, job);
    }
  }
}

template <class K>
[[gnu::flatten]] void run_baseline(const K& kernel, GridRows rows, float* scratch) {
  loop(kernel, rows, CpuLanes<4>(scratch));
}

#ifdef __x86_64__
template <class K>
[[gnu::flatten, gnu::target("avx2,fma")]]
void run_avx2(const K& kernel, GridRows rows, float* scratch) {
  loop(kernel, rows, CpuLanes<8>(scratch));
}

template <class K>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]]
void run_avx512(const K& kernel, GridRows rows, float* scratch) {
  loop(kernel, rows, CpuLanes<16>(scratch));
}
#endif

}  // namespace

std::vector<InstructionSet> instruction_sets() {
  std::vector sets{InstructionSet::Baseline};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(InstructionSet::Avx2);
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    sets.push_back(InstructionSet::Avx512);
#endif
  return sets;
}

void run_rows([[maybe_unused]] InstructionSet instructions, const Kernel& kernel, GridRows rows,
              float* scratch) {
  const auto run = [&](const auto& chosen) {
#ifdef __x86_64__
    if (instructions == InstructionSet::Avx512) return run_avx512(chosen, rows, scratch);
    if (instructions == InstructionSet::Avx2) return run_avx2(chosen, rows, scratch);
#endif
    return run_baseline(chosen, rows, scratch);
  };
  std::visit(run, kernel);
}

}  // namespace circuitsweep::kernels
