circuitsweep_test(runner SOURCES runner_test.cpp LIBRARIES cs_run cs_test_tiny)
