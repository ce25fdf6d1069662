find_package(OpenMP REQUIRED COMPONENTS CXX)

circuitsweep_library(kernels
  SOURCES cpu_backend.cpp cpu_kernels.cpp one_thread.cpp table.cpp
  PUBLIC torch OpenMP::OpenMP_CXX)
# These let loops with comparisons and square roots vectorise. Neither reorders arithmetic or hides a NaN.
set_source_files_properties(cpu_kernels.cpp PROPERTIES COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno")

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(cs_kernels PRIVATE paired_product.cpp panels.cpp streamed_product.cpp)
  set_source_files_properties(paired_product.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # Linked into nothing: it shows that what other processors need still compiles.
  add_library(cs_no_avx512 OBJECT no_avx512.cpp)
  circuitsweep_configure(cs_no_avx512)
else()
  target_sources(cs_kernels PRIVATE no_avx512.cpp)
endif()

if(dnnl_FOUND)
  target_sources(cs_kernels PRIVATE tile_product_dnnl.cpp)
  target_link_libraries(cs_kernels PRIVATE DNNL::dnnl)
else()
  message(WARNING "oneDNN was not found: without AVX-512, matrix products will use LibTorch's, which can be half as fast")
  target_sources(cs_kernels PRIVATE tile_product_aten.cpp)
endif()

if(CIRCUITSWEEP_CUDA)
  target_sources(cs_kernels PRIVATE cuda_backend.cpp cuda_kernels.cu)
  target_link_libraries(cs_kernels PRIVATE CUDA::cudart CUDA::cublas)
else()
  target_sources(cs_kernels PRIVATE no_cuda.cpp)
endif()
