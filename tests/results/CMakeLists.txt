circuitsweep_test(results SOURCES results_test.cpp LIBRARIES cs_results cs_test_tiny)
