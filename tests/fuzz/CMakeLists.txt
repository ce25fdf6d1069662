circuitsweep_library(test_fuzz SOURCES targets.cpp PUBLIC cs_test_support PRIVATE cs_circuit cs_data cs_model)

# An object in every build, so that it is compiled and linted without libFuzzer too.
add_library(fuzz_main OBJECT fuzz.cpp)
circuitsweep_configure(fuzz_main)
target_link_libraries(fuzz_main PUBLIC cs_test_fuzz)

if(CIRCUITSWEEP_FUZZ)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_main)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  circuitsweep_test(fuzz SOURCES seeded_test.cpp LIBRARIES cs_test_fuzz)
endif()
