// Each kernel is compiled for several instruction sets and chosen at run time, because a cluster's login
// and compute nodes often differ. `flatten` inlines the kernel, and so compiles it for that set.

#include "kernels/cpu_kernels.h"

#include <concepts>

#include "kernels/cpu_lanes.h"

namespace circuitsweep::kernels {
namespace {

// Neighbouring rows of one head read the same keys and values, so they run together. Other kernels run a
// row's jobs together, which lie side by side.
template <class K>
concept ReadsKeys = std::same_as<decltype(K::shape), AttentionShape>;

template <int kWidth, class K>
void loop(const K& shared, RowRange rows, int jobs, CpuLanes<kWidth> lanes) {
  const K kernel = shared;  // a local copy, which no store can alias

  const int together = ReadsKeys<K> ? rows.end - rows.first : 1;
  for (int first = rows.first; first < rows.end; first += together) {
    for (int job = 0; job < jobs; ++job) {
      for (int row = first; row < first + together; ++row) kernel(lanes, row, job);
    }
  }
}

template <class K>
[[gnu::flatten]] void run_baseline(const K& kernel, RowRange rows, int jobs, float* scratch) {
  loop(kernel, rows, jobs, CpuLanes<4>(scratch));
}

#ifdef __x86_64__
template <class K>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_avx2(const K& kernel, RowRange rows, int jobs,
                                                        float* scratch) {
  loop(kernel, rows, jobs, CpuLanes<8>(scratch));
}

template <class K>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] void run_avx512(const K& kernel,
                                                                                        RowRange rows,
                                                                                        int jobs,
                                                                                        float* scratch) {
  loop(kernel, rows, jobs, CpuLanes<16>(scratch));
}
#endif

}  // namespace

int widest_lanes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    return 16;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 8;
#endif
  return 4;
}

void run_rows(const Kernel& kernel, RowRange rows, int jobs, float* scratch) {
  const auto run = [&](const auto& chosen) {
#ifdef __x86_64__
    if (widest_lanes() == 16) return run_avx512(chosen, rows, jobs, scratch);
    if (widest_lanes() == 8) return run_avx2(chosen, rows, jobs, scratch);
#endif
    return run_baseline(chosen, rows, jobs, scratch);
  };
  std::visit(run, kernel);
}

}  // namespace circuitsweep::kernels
