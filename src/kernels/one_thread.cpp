#include "kernels/one_thread.h"

#include <ATen/Parallel.h>
#include <omp.h>

namespace circuitsweep::kernels {

// ATen sets a thread's count when it is first used. Asking it now keeps it from overwriting ours later.
OneThread::OneThread() : before_(at::get_num_threads()) { omp_set_num_threads(1); }

OneThread::~OneThread() { omp_set_num_threads(before_); }

}  // namespace circuitsweep::kernels
