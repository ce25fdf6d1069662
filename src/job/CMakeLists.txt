find_package(yaml-cpp REQUIRED)

circuitsweep_library(job
  SOURCES entries.cpp job.cpp key_table.cpp overrides.cpp setting.cpp yaml.cpp
  PUBLIC cs_base cs_circuit cs_data cs_discover cs_stats
  PRIVATE yaml-cpp::yaml-cpp)
# A job is read once, and optimising the table of keys fully would lengthen the build for no gain.
target_compile_options(cs_job PRIVATE $<$<CONFIG:Release>:-O1>)
