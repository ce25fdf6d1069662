circuitsweep_test(data SOURCES encoder_test.cpp reading_test.cpp LIBRARIES cs_data)
