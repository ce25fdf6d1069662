find_package(CLI11 2.6 REQUIRED)

add_executable(circuitsweep
  cache.cpp checkup.cpp compare.cpp doctor.cpp doctor_gpus.cpp export.cpp fetch.cpp gather.cpp main.cpp plan.cpp report.cpp row_notes.cpp run.cpp
  start.cpp status.cpp submit.cpp tokens.cpp)
circuitsweep_configure(circuitsweep)
target_link_libraries(circuitsweep PRIVATE cs_page CLI11::CLI11)
target_compile_definitions(circuitsweep PRIVATE CIRCUITSWEEP_VERSION="${PROJECT_VERSION}")
