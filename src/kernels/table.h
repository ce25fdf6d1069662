#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "kernels/device_tensors.h"

namespace circuitsweep::kernels {

// A copy of a vector that kernels can read. It may be destroyed as soon as its last reader is launched.
template <class T>
class Table {
 public:
  Table() = default;
  Table(const std::vector<T>& values, at::Device device)
      : bytes_(upload(std::as_bytes(std::span(values)), device)) {}

  const T* data() const {
    return bytes_.defined() ? static_cast<const T*>(bytes_.const_data_ptr()) : nullptr;
  }
  // The table must not be empty.
  at::Tensor tensor() const { return bytes_.view(c10::CppTypeToScalarType<T>::value); }

 private:
  at::Tensor bytes_;
};

}  // namespace circuitsweep::kernels
