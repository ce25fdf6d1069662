circuitsweep_test(kernels SOURCES lanes_test.cpp product_test.cpp LIBRARIES cs_kernels)
