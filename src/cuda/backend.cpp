#include <cublas_v2.h>

#include <algorithm>
#include <cstdint>
#include <format>
#include <optional>

#include "cuda/card.h"
#include "cuda/kernels.h"

namespace circuitsweep::cuda {
namespace {

using kernels::Product;
using kernels::ProductShape;

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::format("cuBLAS: {}", cublasGetStatusString(status)));
}

std::intptr_t address(const void* pointer) { return reinterpret_cast<std::intptr_t>(pointer); }

// The bytes from one product's matrices to the next product's.
struct Strides {
  std::intptr_t a = 0;
  std::intptr_t b = 0;
  std::intptr_t c = 0;

  bool operator==(const Strides&) const = default;
};

std::optional<Strides> even_strides(const std::vector<Product>& products) {
  const auto strides_to = [&](std::size_t i) {
    return Strides{address(products[i].a) - address(products[i - 1].a),
                   address(products[i].b) - address(products[i - 1].b),
                   address(products[i].c) - address(products[i - 1].c)};
  };
  const Strides first = products.size() > 1 ? strides_to(1) : Strides{};
  for (std::size_t i = 2; i < products.size(); ++i) {
    if (strides_to(i) != first) return std::nullopt;
  }
  return first.a >= 0 && first.b >= 0 && first.c >= 0 ? std::optional(first) : std::nullopt;
}

// cuBLAS is column-major, so it computes cᵀ = bᵀ aᵀ.
class Gemm {
 public:
  Gemm(cublasHandle_t handle, const ProductShape& shape)
      : handle_(handle),
        shape_(shape),
        operation_(shape.transposed ? CUBLAS_OP_T : CUBLAS_OP_N),
        type_(shape.bfloat16 ? CUDA_R_16BF : CUDA_R_32F),
        compute_(shape.may_round ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F),
        beta_(shape.accumulate ? 1 : 0) {}

  void strided(const Product& first, const Strides& strides, std::int64_t count) const {
    const std::int64_t bytes = shape_.operand_bytes();
    check_cublas(cublasGemmStridedBatchedEx_64(
        handle_, operation_, CUBLAS_OP_N, shape_.n, shape_.m, shape_.k, &kOne, first.b, type_,
        shape_.b_stride, strides.b / bytes, first.a, type_, shape_.a_stride, strides.a / bytes, &beta_,
        first.c, CUDA_R_32F, shape_.c_stride, strides.c / 4, count, compute_, CUBLAS_GEMM_DEFAULT));
  }

  // `pointers` is on the device: the lists of every a, every b and every c, whose starts are `pitch` apart.
  void listed(void* const* pointers, std::int64_t pitch, std::int64_t count) const {
    check_cublas(cublasGemmBatchedEx_64(handle_, operation_, CUBLAS_OP_N, shape_.n, shape_.m, shape_.k, &kOne,
                                        pointers + pitch, type_, shape_.b_stride, pointers, type_,
                                        shape_.a_stride, &beta_, pointers + 2 * pitch, CUDA_R_32F,
                                        shape_.c_stride, count, compute_, CUBLAS_GEMM_DEFAULT));
  }

 private:
  static constexpr float kOne = 1;
  cublasHandle_t handle_;
  ProductShape shape_;
  cublasOperation_t operation_;
  cudaDataType_t type_;
  cublasComputeType_t compute_;
  float beta_;
};

class CudaBackend final : public kernels::Backend {
 public:
  explicit CudaBackend(Card& card) : card_(card) {
    card.select();
    cublasHandle_t handle = nullptr;
    check_cublas(cublasCreate(&handle));
    cublas_.reset(handle);
    check_cublas(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }

  void run(const kernels::Kernel& kernel, const kernels::Grid& grid) override {
    card_.select();
    launch(kernel, grid);
  }

  void multiply(const ProductShape& shape, const std::vector<Product>& products) override {
    card_.select();
    const Gemm gemm(cublas_.get(), shape);
    const auto aligned = [](const Product& product) {
      return (address(product.a) | address(product.b) | address(product.c)) % 16 == 0;
    };
    if (const std::optional<Strides> strides = even_strides(products)) {
      gemm.strided(products.front(), *strides, std::ssize(products));
    } else if (std::ranges::all_of(products, aligned)) {
      const std::int64_t pitch =
          kernels::round_up(std::ssize(products), 2);  // cuBLAS wants aligned lists too
      std::vector<void*> pointers(3 * pitch);
      for (std::size_t i = 0; i < products.size(); ++i) {
        pointers[i] = const_cast<void*>(products[i].a);
        pointers[pitch + i] = const_cast<void*>(products[i].b);
        pointers[2 * pitch + i] = products[i].c;
      }
      const std::span bytes = std::as_bytes(std::span(pointers));
      const std::shared_ptr<void> list = card_.allocate(bytes.size());
      card_.send(bytes, list.get());
      gemm.listed(static_cast<void* const*>(list.get()), pitch, std::ssize(products));
    } else {  // cuBLAS takes listed pointers to be aligned, which they are unless d_head is unusual
      for (const Product& product : products) gemm.strided(product, {}, 1);
    }
  }

 private:
  struct Destroy {
    void operator()(cublasHandle_t handle) const { cublasDestroy(handle); }
  };
  Card& card_;
  std::unique_ptr<cublasContext, Destroy> cublas_;
};

}  // namespace

std::unique_ptr<kernels::Backend> make_backend(Card& card) { return std::make_unique<CudaBackend>(card); }

}  // namespace circuitsweep::cuda
