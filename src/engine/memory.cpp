#include "engine/memory.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/portable/kernel.h"

namespace circuitsweep::engine {
namespace {

using kernels::round_up;

constexpr std::int64_t kAlignment = 256;
constexpr std::int64_t kPageBytes = 4096;  // so that the cache can write arrays without a copy (store/bulk.h)

std::int64_t bytes_of(at::ScalarType type) { return static_cast<std::int64_t>(c10::elementSize(type)); }

// Leaves room for the next, slightly larger, request. Pages that are never touched cost a CPU nothing.
Tensor allocate(std::int64_t size, at::Device device) {
  if (!device.is_cpu()) {
    const auto step = std::max<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size)) / 32, 1);
    return kernels::blank({round_up(size, step)}, device, at::kByte);
  }
  const Tensor bytes = kernels::blank({size + size / 2 + kPageBytes}, device, at::kByte);
  const auto address = reinterpret_cast<std::intptr_t>(bytes.data_ptr());
  return bytes.slice(0, round_up(address, kPageBytes) - address);
}

}  // namespace

std::int64_t padded_stride(std::int64_t elements, at::ScalarType type) {
  return elements * bytes_of(type) % 1024 == 0 ? elements + 128 / bytes_of(type) : elements;
}

Tensor Arena::take(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType type) {
  const std::int64_t start = used_;
  const std::int64_t size = sizes[0] * strides[0] * bytes_of(type);
  used_ += round_up(size, kAlignment);
  peak_ = std::max(peak_, used_);
  return bytes_.defined() ? bytes_.narrow(0, start, size).view(type).as_strided(sizes, strides) : Tensor();
}

Tensor Arena::contiguous(at::IntArrayRef sizes, at::ScalarType type) {
  std::vector<std::int64_t> strides(sizes.size(), 1);
  for (std::size_t axis = sizes.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * sizes[axis];
  return take(sizes, strides, type);
}

Tensor Arena::paged(at::IntArrayRef sizes) {
  used_ = round_up(used_, kPageBytes);
  return contiguous(sizes);
}

Tensor Arena::matrix(std::int64_t rows, std::int64_t columns, at::ScalarType type) {
  return take({rows, columns}, {padded_stride(columns, type), 1}, type);
}

Tensor Arena::stack(std::int64_t count, std::int64_t rows, std::int64_t columns, at::ScalarType type) {
  return take({count, rows, columns}, {padded_stride(rows * columns, type), columns, 1}, type);
}

std::vector<Tensor> Arena::matrices(int count, std::int64_t rows, std::int64_t columns) {
  std::vector<Tensor> all(count);
  for (Tensor& each : all) each = matrix(rows, columns);
  return all;
}

Tensor Workspace::reserve(std::int64_t size) {
  if (!bytes_.defined() || bytes_.numel() < size) {
    bytes_.reset();
    bytes_ = allocate(size, device_);
  }
  return bytes_;
}

std::shared_ptr<const Tensor> Recycler::take(std::int64_t size, at::Device device) const {
  if (!device.is_cpu()) return std::make_shared<Tensor>(allocate(size, device));  // CUDA has its own pool
  Tensor bytes;
  {
    const std::scoped_lock lock(spare_->mutex);
    bytes = std::exchange(spare_->bytes, {});
  }
  if (!bytes.defined() || bytes.numel() < size) bytes = allocate(size, device);
  const auto give_back = [weak = std::weak_ptr(spare_)](const Tensor* returned) {
    const std::unique_ptr<const Tensor> owner(returned);
    if (const std::shared_ptr<Spare> spare = weak.lock()) {
      const std::scoped_lock lock(spare->mutex);
      spare->bytes = *owner;
    }
  };
  return {new Tensor(std::move(bytes)), give_back};
}

}  // namespace circuitsweep::engine
