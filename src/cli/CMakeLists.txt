find_package(CLI11 REQUIRED)

add_executable(circuitsweep main.cpp plan.cpp run.cpp stored.cpp)
circuitsweep_configure(circuitsweep)
target_link_libraries(circuitsweep PRIVATE cs_report CLI11::CLI11)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS CIRCUITSWEEP_VERSION="${PROJECT_VERSION}")
