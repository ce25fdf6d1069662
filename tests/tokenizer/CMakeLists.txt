circuitsweep_test(tokenizer SOURCES tokenizer_test.cpp LIBRARIES cs_tokenizer)

add_executable(tokenize EXCLUDE_FROM_ALL tokenize.cpp)
circuitsweep_configure(tokenize)
target_link_libraries(tokenize PRIVATE cs_tokenizer)
