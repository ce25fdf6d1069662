# These tests drive the built program from outside. One that the machine cannot run exits with 77.
find_package(Python3 3.11 COMPONENTS Interpreter)
find_package(MPI REQUIRED COMPONENTS C)
if(NOT Python3_FOUND)
  message(WARNING "There is no Python 3.11, so the tests of Slurm and of faults are left out")
  return()
endif()

add_library(cluster_locks MODULE cluster_locks.cpp)
circuitsweep_configure(cluster_locks)

set(paths CIRCUITSWEEP_PROGRAM=$<TARGET_FILE:circuitsweep> CIRCUITSWEEP_MPIRUN=${MPIEXEC_EXECUTABLE}
  CIRCUITSWEEP_CLUSTER_LOCKS=$<TARGET_FILE:cluster_locks>)
foreach(name IN ITEMS submit slurm hosts kills disks faults)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${paths}")
endforeach()
