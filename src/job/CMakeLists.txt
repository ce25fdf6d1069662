find_package(yaml-cpp REQUIRED)

circuitsweep_library(job
  SOURCES entries.cpp job.cpp key_table.cpp overrides.cpp setting.cpp yaml.cpp
  PUBLIC cs_base cs_circuit cs_data cs_stats
  PRIVATE yaml-cpp::yaml-cpp)
