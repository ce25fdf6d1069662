#pragma once

namespace circuitsweep::kernels {

// While it lives, ATen and oneDNN use only the calling thread. Their own ways of sharing out a sum depend
// on the thread count; the CPU back end's tiles do not.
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
