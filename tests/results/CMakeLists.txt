circuitsweep_test(results SOURCES corrections_test.cpp results_test.cpp LIBRARIES cs_results cs_test_tiny)
