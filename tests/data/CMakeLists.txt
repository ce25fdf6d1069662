circuitsweep_test(data SOURCES encoder_test.cpp reading_test.cpp tokenizer_test.cpp LIBRARIES cs_data)

add_executable(tokenize EXCLUDE_FROM_ALL tokenize.cpp)
circuitsweep_configure(tokenize)
target_link_libraries(tokenize PRIVATE cs_data)
