#pragma once

namespace circuitsweep::kernels {

// While this object lives, ATen and oneDNN use only the calling thread. If they divided a sum among threads,
// its bits would depend on the thread count.
class OneThread {
 public:
  OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread();

 private:
  int before_;
};

}  // namespace circuitsweep::kernels
