circuitsweep_test(engine
  SOURCES dense_agreement_test.cpp properties_test.cpp rig.cpp schedule_test.cpp
  LIBRARIES cs_engine cs_kernels cs_test_dense)
