circuitsweep_test(cluster SOURCES devices_test.cpp gpu_request_test.cpp machine_test.cpp ranks_test.cpp scheduler_test.cpp
  LIBRARIES cs_cluster cs_kernels cs_test_gpu)

foreach(ranks IN ITEMS 2 3)
  add_test(NAME cluster.on_${ranks}_ranks
    COMMAND ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe -n ${ranks}
            $<TARGET_FILE:cluster_test> --gtest_filter=Ranks*)
  set_tests_properties(cluster.on_${ranks}_ranks PROPERTIES
    TIMEOUT 120 ENVIRONMENT "OMPI_MCA_pml=ob1;OMPI_MCA_btl=^tcp;EMULATED_GPUS=${ranks}")
endforeach()
