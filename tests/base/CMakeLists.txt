circuitsweep_test(base SOURCES base_test.cpp LIBRARIES cs_base)
add_test(NAME launcher COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launcher_test.sh ${PROJECT_SOURCE_DIR})
