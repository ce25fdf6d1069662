#include "kernels/table.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace circuitsweep::kernels {

at::Tensor upload(std::span<const std::byte> bytes, at::Device device) {
  if (bytes.empty()) return {};
  const at::Tensor host =
      at::empty({std::ssize(bytes)}, at::TensorOptions(at::kByte).pinned_memory(device.is_cuda()));
  std::ranges::copy(bytes, static_cast<std::byte*>(host.data_ptr()));
  return host.to(device, at::kByte, /*non_blocking=*/true);
}

}  // namespace circuitsweep::kernels
