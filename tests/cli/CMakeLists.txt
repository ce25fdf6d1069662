circuitsweep_library(test_program SOURCES program.cpp PUBLIC cs_test_tiny cs_tables GTest::gmock)
target_compile_definitions(cs_test_program PRIVATE CIRCUITSWEEP_PROGRAM="$<TARGET_FILE:circuitsweep>")
add_dependencies(cs_test_program circuitsweep)

circuitsweep_test(cli SOURCES commands_test.cpp device_test.cpp old_folder_test.cpp resume_test.cpp run_test.cpp studies_test.cpp LIBRARIES cs_test_program cs_test_dense)
circuitsweep_test(reference SOURCES reference_test.cpp LIBRARIES cs_test_program)
circuitsweep_test(start SOURCES start_test.cpp LIBRARIES cs_test_program)
circuitsweep_test(limits SOURCES limits_test.cpp LIBRARIES cs_test_program)
