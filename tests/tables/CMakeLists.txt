circuitsweep_test(tables SOURCES rows_test.cpp summary_test.cpp LIBRARIES cs_tables)
