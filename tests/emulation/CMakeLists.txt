# The sources of src/cuda, compiled for the CPU against stand-ins for CUDA, cuBLAS and NCCL (docs/gpu.md).
find_package(MPI REQUIRED COMPONENTS C)
set(real_sources backend.cpp card.cpp nccl.cpp runtime.cpp)
list(TRANSFORM real_sources PREPEND ${PROJECT_SOURCE_DIR}/src/cuda/)
add_library(emulated_cuda MODULE ${real_sources} cards.cpp cublas.cpp kernels.cpp memory.cpp nccl.cpp stream.cpp threads.cpp)
circuitsweep_configure_cuda(emulated_cuda)
target_include_directories(emulated_cuda SYSTEM PRIVATE include)
target_include_directories(emulated_cuda PRIVATE ..)
target_compile_definitions(emulated_cuda PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_compile_options(emulated_cuda PRIVATE -ftree-vectorize -fcf-protection=none)
target_link_libraries(emulated_cuda PRIVATE MPI::MPI_C)
# The sanitizer makes the kernels report each read and write to threads.cpp. It needs no library of its own.
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS
  "-O1;-fsanitize=kernel-address;--param=asan-instrumentation-with-call-threshold=0;-Wno-unknown-pragmas")

# A test program that links cs_test_gpu uses the emulated GPU.
add_library(cs_choose_gpu OBJECT choose_gpu.cpp)
circuitsweep_configure(cs_choose_gpu)
target_compile_definitions(cs_choose_gpu PRIVATE EMULATED_CUDA_LIBRARY="$<TARGET_FILE:emulated_cuda>")
add_library(cs_test_gpu INTERFACE)
target_link_libraries(cs_test_gpu INTERFACE $<TARGET_OBJECTS:cs_choose_gpu>)
add_dependencies(cs_test_gpu cs_choose_gpu emulated_cuda)
