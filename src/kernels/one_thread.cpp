#include "kernels/one_thread.h"

#include <ATen/Parallel.h>
#include <omp.h>

namespace circuitsweep::kernels {

// Asking ATen first makes it set this thread's count now, not later over ours.
OneThread::OneThread() : before_(at::get_num_threads()) { omp_set_num_threads(1); }

OneThread::~OneThread() { omp_set_num_threads(before_); }

}  // namespace circuitsweep::kernels
