# The settings that every target of the project shares.
function(circuitsweep_configure target)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers>)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${CIRCUITSWEEP_WERROR})
endfunction()

# circuitsweep_library(NAME SOURCES file... [PUBLIC library...] [PRIVATE library...]) makes cs_NAME.
function(circuitsweep_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(cs_${name} STATIC ${arg_SOURCES})
  circuitsweep_configure(cs_${name})
  target_link_libraries(cs_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# circuitsweep_test(NAME SOURCES file... LIBRARIES library...) makes and registers NAME_test.
function(circuitsweep_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  circuitsweep_configure(${name}_test)
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} cs_test_support GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
