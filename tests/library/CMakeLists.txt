circuitsweep_test(library SOURCES model_test.cpp verdict_test.cpp LIBRARIES cs_library cs_test_program)
circuitsweep_test(graph SOURCES graph_test.cpp LIBRARIES cs_circuit)

add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
  -G ${CMAKE_GENERATOR} -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
get_filename_component(cmake_folder ${CMAKE_COMMAND} DIRECTORY)
set_tests_properties(install PROPERTIES ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${cmake_folder})
