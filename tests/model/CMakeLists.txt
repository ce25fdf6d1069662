circuitsweep_test(model SOURCES dense_test.cpp LIBRARIES cs_test_dense)
