circuitsweep_test(model SOURCES checkpoint_test.cpp dense_test.cpp LIBRARIES cs_test_dense)
circuitsweep_test(hub SOURCES hub_test.cpp LIBRARIES cs_hub)
