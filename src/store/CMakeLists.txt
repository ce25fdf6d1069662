find_package(HighFive REQUIRED)

circuitsweep_library(store
  SOURCES background.cpp cache.cpp hdf5.cpp record.cpp
  PUBLIC cs_base
  PRIVATE HighFive::HighFive)
