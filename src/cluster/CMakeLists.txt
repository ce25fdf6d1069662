find_package(MPI REQUIRED COMPONENTS C)

circuitsweep_library(cluster
  SOURCES collective.cpp devices.cpp dispatch.cpp group.cpp launch.cpp machine.cpp node_memory.cpp scheduler.cpp stop.cpp
  PUBLIC cs_base
  PRIVATE MPI::MPI_C)
target_compile_definitions(cs_cluster PRIVATE
  CIRCUITSWEEP_MPIRUN="${MPIEXEC_EXECUTABLE}" OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

if(CIRCUITSWEEP_CUDA)
  # A PyTorch wheel brings an NCCL of its own, which is the one to use beside it.
  set(wheel_nccl ${TORCH_INSTALL_PREFIX}/../nvidia/nccl)
  find_path(NCCL_INCLUDE_DIR nccl.h PATHS ${wheel_nccl}/include NO_DEFAULT_PATH)
  find_library(NCCL_LIBRARY libnccl.so.2 PATHS ${wheel_nccl}/lib NO_DEFAULT_PATH)
  find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED)
  find_library(NCCL_LIBRARY nccl REQUIRED)
  target_sources(cs_cluster PRIVATE nccl.cpp)
  target_include_directories(cs_cluster SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(cs_cluster PRIVATE CUDA::cudart ${NCCL_LIBRARY})
else()
  target_sources(cs_cluster PRIVATE no_nccl.cpp)
endif()
