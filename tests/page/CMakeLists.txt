circuitsweep_test(page SOURCES files_test.cpp verdicts_test.cpp LIBRARIES cs_page cs_test_program)
