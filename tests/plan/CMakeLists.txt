circuitsweep_test(plan SOURCES keys_test.cpp mean_rows_test.cpp planner_test.cpp search_test.cpp LIBRARIES cs_plan cs_test_tiny)
