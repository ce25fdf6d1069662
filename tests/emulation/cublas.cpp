// cuBLAS's general product, from its definition: column-major C = α op(A) op(B) + β C.

#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <vector>

#include "emulation/device.h"
#include "emulation/settings.h"

struct cublasContext {
  int card;
};

namespace emulation {
namespace {

// op(X), which has `rows` rows and `columns` columns.
struct Matrix {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  cudaDataType_t type;
  cublasOperation_t operation = CUBLAS_OP_N;

  std::int64_t stored_rows() const { return operation == CUBLAS_OP_N ? rows : columns; }
  std::int64_t stored_columns() const { return operation == CUBLAS_OP_N ? columns : rows; }
  std::int64_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  bool is_valid() const {
    return rows >= 0 && columns >= 0 && leading >= std::max<std::int64_t>(stored_rows(), 1);
  }

  void check(const void* data) const {
    if (rows == 0 || columns == 0) return;
    check_allocated(data, ((stored_columns() - 1) * leading + stored_rows()) * element_bytes(), "a matrix");
  }

  // The values in contiguous columns. TF32 keeps 10 bits of a number's fraction.
  std::vector<float> read(const void* data, bool as_tf32) const {
    check(data);
    std::vector<float> values(rows * columns);
    for (std::int64_t j = 0; j < columns; ++j) {
      for (std::int64_t i = 0; i < rows; ++i) {
        const std::int64_t at = operation == CUBLAS_OP_N ? i + j * leading : j + i * leading;
        const std::uint32_t bits = type == CUDA_R_32F
                                       ? static_cast<const std::uint32_t*>(data)[at]
                                       : std::uint32_t{static_cast<const std::uint16_t*>(data)[at]} << 16;
        values[i + j * rows] = std::bit_cast<float>(as_tf32 ? bits & ~0x1fffU : bits);
      }
    }
    return values;
  }
};

struct GeneralProduct {
  Matrix a;
  Matrix b;
  Matrix c;
  float alpha;
  float beta;
  cublasComputeType_t compute;

  void apply(const void* a_data, const void* b_data, void* c_data) const {
    const std::vector<float> left = a.read(a_data, compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    const std::vector<float> right = b.read(b_data, compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    c.check(c_data);
    const float factor =
        has_fault("wrong-product") && running_card() == card_count() - 1 ? 1.2F * alpha : alpha;
    std::vector<float> sums(c.rows);
    for (std::int64_t j = 0; j < c.columns; ++j) {
      std::ranges::fill(sums, 0.F);
      for (std::int64_t l = 0; l < b.rows; ++l) {
        const float weight = right[l + j * b.rows];
        for (std::int64_t i = 0; i < c.rows; ++i) sums[i] += left[i + l * a.rows] * weight;
      }
      float* column = static_cast<float*>(c_data) + j * c.leading;
      for (std::int64_t i = 0; i < c.rows; ++i)
        column[i] = factor * sums[i] + (beta == 0 ? 0 : beta * column[i]);
    }
  }
};

cublasStatus_t submit(cublasHandle_t handle, const GeneralProduct& product, std::function<void()> work) {
  if (!product.a.is_valid() || !product.b.is_valid() || !product.c.is_valid() ||
      product.a.type != product.b.type || product.c.type != CUDA_R_32F)
    return CUBLAS_STATUS_INVALID_VALUE;
  if (product.a.type == CUDA_R_16BF && capability_of(handle->card) < 80) return CUBLAS_STATUS_INVALID_VALUE;
  if (handle->card != current_card() || enqueue(std::move(work)) != cudaSuccess)
    return CUBLAS_STATUS_EXECUTION_FAILED;
  return CUBLAS_STATUS_SUCCESS;
}

bool is_misaligned(const void* address) { return reinterpret_cast<std::uintptr_t>(address) % 16 != 0; }

float scalar(const void* value) { return *static_cast<const float*>(value); }

}  // namespace
}  // namespace emulation

using namespace emulation;

const char* cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE)
    return "an unsupported value or parameter was passed to the function";
  return failure().empty() ? "the handle belongs to another GPU" : failure().c_str();
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{current_card()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, std::int64_t m,
    std::int64_t n, std::int64_t k, const void* alpha, const void* a, cudaDataType_t a_type, std::int64_t lda,
    long long a_step, const void* b, cudaDataType_t b_type, std::int64_t ldb, long long b_step,
    const void* beta, void* c, cudaDataType_t c_type, std::int64_t ldc, long long c_step, std::int64_t count,
    cublasComputeType_t compute, cublasGemmAlgo_t) {
  const GeneralProduct product{{m, k, lda, a_type, a_operation},
                               {k, n, ldb, b_type, b_operation},
                               {m, n, ldc, c_type},
                               scalar(alpha),
                               scalar(beta),
                               compute};
  return submit(handle, product, [=] {
    for (std::int64_t i = 0; i < count; ++i) {
      product.apply(static_cast<const std::byte*>(a) + i * a_step * product.a.element_bytes(),
                    static_cast<const std::byte*>(b) + i * b_step * product.b.element_bytes(),
                    static_cast<float*>(c) + i * c_step);
    }
  });
}

cublasStatus_t cublasGemmBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                                      cublasOperation_t b_operation, std::int64_t m, std::int64_t n,
                                      std::int64_t k, const void* alpha, const void* const* a,
                                      cudaDataType_t a_type, std::int64_t lda, const void* const* b,
                                      cudaDataType_t b_type, std::int64_t ldb, const void* beta,
                                      void* const* c, cudaDataType_t c_type, std::int64_t ldc,
                                      std::int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t) {
  const GeneralProduct product{{m, k, lda, a_type, a_operation},
                               {k, n, ldb, b_type, b_operation},
                               {m, n, ldc, c_type},
                               scalar(alpha),
                               scalar(beta),
                               compute};
  return submit(handle, product, [=] {
    for (const void* const* list : {a, b, static_cast<const void* const*>(c)}) {
      check_allocated(static_cast<const void*>(list), count * sizeof(void*), "a list of matrices");
      if (is_misaligned(static_cast<const void*>(list)) || std::any_of(list, list + count, is_misaligned))
        throw std::runtime_error("misaligned address");
    }
    for (std::int64_t i = 0; i < count; ++i) product.apply(a[i], b[i], c[i]);
  });
}
