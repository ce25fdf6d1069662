circuitsweep_test(engine OPTIMISED
  SOURCES awkward_pairs.cpp awkward_test.cpp comparison.cpp cost_test.cpp dense_agreement_test.cpp dense_scores.cpp
          emulation_test.cpp masked_test.cpp misuse_test.cpp precision_test.cpp properties_test.cpp rig.cpp
          schedule_test.cpp ../discover/acdc_test.cpp ../discover/mask_training_test.cpp
  LIBRARIES cs_discover cs_engine cs_kernels cs_test_dense cs_test_gpu)
