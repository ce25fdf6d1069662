find_package(MPI REQUIRED COMPONENTS C)

circuitsweep_library(cluster
  SOURCES collective.cpp devices.cpp dispatch.cpp gpu_request.cpp group.cpp launch.cpp machine.cpp nccl.cpp
          node_memory.cpp sbatch_options.cpp scheduler.cpp stop.cpp
  PUBLIC cs_base cs_gpu
  PRIVATE MPI::MPI_C)
target_compile_definitions(cs_cluster PRIVATE
  CIRCUITSWEEP_MPIRUN="${MPIEXEC_EXECUTABLE}" OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
