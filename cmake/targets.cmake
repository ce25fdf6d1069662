# The settings that every target of the project shares.
function(circuitsweep_configure target)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH checkout)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${checkout}/include> $<BUILD_INTERFACE:${checkout}/src>)
  # GCC calls #embed a C++26 extension, and takes a unity build's sources for headers (subobject-linkage).
  set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers -Wno-c++26-extensions
    -Wno-subobject-linkage)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
endfunction()

# circuitsweep_library(NAME SOURCES file... [PUBLIC library...] [PRIVATE library...]) makes cs_NAME.
function(circuitsweep_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(cs_${name} STATIC ${arg_SOURCES})
  circuitsweep_configure(cs_${name})
  target_link_libraries(cs_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Defines CIRCUITSWEEP_GPU_INTERFACE as a hash of the headers that the program and the CUDA library share.
function(circuitsweep_stamp_gpu_interface target)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH checkout)
  file(GLOB headers ${checkout}/src/kernels/portable/*.h)
  foreach(name IN ITEMS src/gpu/runtime src/kernels/backend
      include/circuitsweep/architecture include/circuitsweep/device include/circuitsweep/metric)
    list(APPEND headers ${checkout}/${name}.h)
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(stamp "")
  foreach(header IN LISTS headers)
    file(READ ${header} text)
    string(SHA1 stamp "${stamp}${text}")
  endforeach()
  target_compile_definitions(${target} PRIVATE CIRCUITSWEEP_GPU_INTERFACE="${stamp}")
endfunction()

# The settings of the CUDA library, real or emulated. It exports one symbol, and needs none from the program.
function(circuitsweep_configure_cuda target)
  circuitsweep_configure(${target})
  circuitsweep_stamp_gpu_interface(${target})
  set_target_properties(${target} PROPERTIES CXX_STANDARD 23 CXX_SCAN_FOR_MODULES OFF UNITY_BUILD ON
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
endfunction()

# Links a C library that has no CMake package.
function(circuitsweep_link_c_library target library header)
  find_path(${library}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${library}_LIBRARY ${library} REQUIRED)
  target_include_directories(${target} SYSTEM PRIVATE ${${library}_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE ${${library}_LIBRARY})
endfunction()

# circuitsweep_test(NAME [OPTIMISED] SOURCES file... LIBRARIES library...) makes NAME_test, and registers each of
# its tests with CTest as NAME.Suite.Test. Optimising would double the time to compile the tests' own sources, so
# only those that compute a lot ask for it.
function(circuitsweep_test name)
  cmake_parse_arguments(arg OPTIMISED "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  circuitsweep_configure(${name}_test)
  if(NOT arg_OPTIMISED)
    target_compile_options(${name}_test PRIVATE -O0)
  endif()
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} cs_test_support GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endfunction()
