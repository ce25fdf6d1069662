circuitsweep_test(page SOURCES claims_test.cpp files_test.cpp maps_test.cpp text_test.cpp LIBRARIES cs_page cs_test_program)
