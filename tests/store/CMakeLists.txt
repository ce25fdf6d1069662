circuitsweep_test(store SOURCES store_test.cpp LIBRARIES cs_store)
