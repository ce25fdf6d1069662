#pragma once

// Stands in for the part of cuBLAS that src/cuda uses.

#include <cstdint>

enum cublasStatus_t {
  CUBLAS_STATUS_SUCCESS = 0,
  CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_EXECUTION_FAILED = 13
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cudaDataType_t { CUDA_R_32F = 0, CUDA_R_16BF = 14 };
enum cublasComputeType_t { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32F_FAST_TF32 = 77 };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT = -1 };
enum cublasMath_t { CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };

struct cublasContext;
using cublasHandle_t = cublasContext*;

const char* cublasGetStatusString(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, std::int64_t m,
    std::int64_t n, std::int64_t k, const void* alpha, const void* a, cudaDataType_t a_type, std::int64_t lda,
    long long a_step, const void* b, cudaDataType_t b_type, std::int64_t ldb, long long b_step,
    const void* beta, void* c, cudaDataType_t c_type, std::int64_t ldc, long long c_step, std::int64_t count,
    cublasComputeType_t compute, cublasGemmAlgo_t);
cublasStatus_t cublasGemmBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                                      cublasOperation_t b_operation, std::int64_t m, std::int64_t n,
                                      std::int64_t k, const void* alpha, const void* const* a,
                                      cudaDataType_t a_type, std::int64_t lda, const void* const* b,
                                      cudaDataType_t b_type, std::int64_t ldb, const void* beta,
                                      void* const* c, cudaDataType_t c_type, std::int64_t ldc,
                                      std::int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t);
