find_package(HighFive REQUIRED)

circuitsweep_library(store
  SOURCES background.cpp bulk.cpp cache.cpp hdf5.cpp record.cpp
  PUBLIC cs_base
  PRIVATE HighFive::HighFive)
# Failures arrive as exceptions, so HighFive need not print them too.
target_compile_definitions(cs_store PRIVATE HIGHFIVE_LOG_LEVEL=100)
