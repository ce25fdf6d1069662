circuitsweep_test(plan SOURCES search_test.cpp LIBRARIES cs_plan cs_test_tiny)
