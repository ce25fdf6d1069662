circuitsweep_test(kernels SOURCES lanes_test.cpp LIBRARIES cs_kernels)
