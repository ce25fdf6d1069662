#include "kernels/device_tensors.h"

#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/accumulate.h>
#include <torch/library.h>

#include <algorithm>

#include "gpu/runtime.h"

namespace circuitsweep::kernels {
namespace {

// LibTorch keeps this type of device for back ends of other people's making.
constexpr at::DeviceType kGpuType = at::DeviceType::PrivateUse1;

// Every other view is built on these three.
torch::Library register_views() {
  static c10::impl::NoOpDeviceGuardImpl<kGpuType> guard;
  c10::impl::registerDeviceGuard(kGpuType, &guard);
  torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  library.impl("view", TORCH_FN(at::native::view));
  library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  return library;
}

gpu::Region region_of(const at::Tensor& tensor) {
  if (tensor.is_contiguous()) return {.data = tensor.data_ptr(), .bytes = tensor.nbytes()};
  TORCH_INTERNAL_ASSERT(tensor.dim() == 2 && tensor.stride(1) == 1);
  const auto bytes = [&](std::int64_t count) {
    return static_cast<std::size_t>(count * tensor.element_size());
  };
  return {.data = tensor.data_ptr(),
          .bytes = bytes(tensor.size(1)),
          .rows = static_cast<std::size_t>(tensor.size(0)),
          .pitch = bytes(tensor.stride(0))};
}

// Converts a few rows at a time, so that a large matrix needs no second copy on the host.
void copy_to_gpu(const at::Tensor& from, const at::Tensor& to) {
  constexpr std::int64_t kPieceBytes = 16 << 20;
  const std::int64_t rows = to.size(0);
  const std::int64_t step = std::max<std::int64_t>(kPieceBytes / (to.stride(0) * to.element_size()), 1);
  for (std::int64_t first = 0; first < rows; first += step) {
    const gpu::Region target = region_of(to.slice(0, first, first + step));
    const at::Tensor piece = from.slice(0, first, first + step).to(to.scalar_type()).contiguous();
    gpu::runtime().copy(to.device().index(),
                        {.data = piece.data_ptr(), .bytes = target.bytes, .rows = target.rows}, target);
  }
}

}  // namespace

at::Device tensor_device(Device device) {
  if (device.kind == DeviceKind::Cpu) return at::kCPU;
  static const torch::Library kViews = register_views();
  return {kGpuType, static_cast<at::DeviceIndex>(device.index)};
}

at::Tensor blank(at::IntArrayRef sizes, at::Device device, at::ScalarType type) {
  if (device.is_cpu()) return at::empty(sizes, type);
  const std::shared_ptr<void> memory =
      gpu::runtime().allocate(device.index(), c10::multiply_integers(sizes) * c10::elementSize(type));
  return at::from_blob(memory.get(), sizes, [memory](void*) {}, at::device(device).dtype(type), device);
}

void zero(const at::Tensor& tensor) {
  if (tensor.is_cpu()) {
    tensor.zero_();
  } else if (tensor.numel() > 0) {
    gpu::runtime().zero(tensor.device().index(), region_of(tensor));
  }
}

void transfer(const at::Tensor& from, const at::Tensor& to) {
  TORCH_INTERNAL_ASSERT(from.sizes() == to.sizes());
  if (!to.is_cpu()) {
    const bool by_columns = to.dim() == 2 && to.stride(1) != 1;
    copy_to_gpu(by_columns ? from.t() : from, by_columns ? to.t() : to);
  } else if (!from.is_cpu()) {
    gpu::runtime().copy(from.device().index(), region_of(from), region_of(to));
  } else {
    to.copy_(from);
  }
}

at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  at::Tensor host = at::empty(tensor.sizes(), tensor.scalar_type());
  transfer(tensor, host);
  return host;
}

at::Tensor upload(std::span<const std::byte> bytes, at::Device device) {
  if (bytes.empty()) return {};
  at::Tensor copy = blank({std::ssize(bytes)}, device, at::kByte);
  if (device.is_cpu()) {
    std::ranges::copy(bytes, static_cast<std::byte*>(copy.data_ptr()));
  } else {
    gpu::runtime().send(device.index(), bytes, copy.data_ptr());
  }
  return copy;
}

}  // namespace circuitsweep::kernels
