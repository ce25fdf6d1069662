find_package(OpenMP REQUIRED COMPONENTS CXX)

circuitsweep_library(kernels
  SOURCES cpu_backend.cpp cpu_kernels.cpp device_tensors.cpp one_thread.cpp tile_product_aten.cpp
  PUBLIC cs_gpu circuitsweep::torch OpenMP::OpenMP_CXX)
# These options let loops with comparisons and square roots vectorise. Neither reorders arithmetic or hides a NaN.
set_source_files_properties(cpu_kernels.cpp PROPERTIES COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno")

if(dnnl_FOUND)
  target_sources(cs_kernels PRIVATE tile_product_dnnl.cpp)
  target_link_libraries(cs_kernels PRIVATE DNNL::dnnl)
  if(CIRCUITSWEEP_TESTS)  # Linked into nothing: it shows that a build without oneDNN still compiles.
    add_library(cs_no_dnnl OBJECT no_dnnl.cpp)
    circuitsweep_configure(cs_no_dnnl)
    target_link_libraries(cs_no_dnnl PRIVATE circuitsweep::torch)
  endif()
else()
  message(WARNING "oneDNN was not found: matrix products will use LibTorch's, which can be half as fast")
  target_sources(cs_kernels PRIVATE no_dnnl.cpp)
endif()
