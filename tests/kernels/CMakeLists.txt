circuitsweep_test(kernels OPTIMISED SOURCES lanes_test.cpp product_test.cpp LIBRARIES cs_kernels cs_test_gpu)
