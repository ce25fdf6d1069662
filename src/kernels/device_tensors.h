#pragma once

// Tensors on either kind of device. LibTorch takes views of a GPU's tensors, and throws on any other
// operation: only these functions and the back end touch their values. So LibTorch needs no CUDA of its own.

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <span>

#include "circuitsweep/device.h"

namespace circuitsweep::kernels {

at::Device tensor_device(Device device);

// A contiguous tensor whose values are not set.
at::Tensor blank(at::IntArrayRef sizes, at::Device device, at::ScalarType type);

// These two take contiguous tensors, and matrices whose rows or columns are contiguous.
void zero(const at::Tensor& tensor);
// Copies values of which at least one side is on the host, and converts those that come from there. It waits
// for a GPU.
void transfer(const at::Tensor& from, const at::Tensor& to);

// The contiguous tensor itself if it is on the host, and otherwise a copy.
at::Tensor on_host(const at::Tensor& tensor);

// Copies host bytes to `device` without waiting for it. No bytes give an undefined tensor.
at::Tensor upload(std::span<const std::byte> bytes, at::Device device);

}  // namespace circuitsweep::kernels
