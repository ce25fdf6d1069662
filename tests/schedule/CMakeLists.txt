circuitsweep_test(schedule SOURCES work_test.cpp LIBRARIES cs_schedule cs_test_tiny)
