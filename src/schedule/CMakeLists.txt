circuitsweep_library(schedule
  SOURCES estimate.cpp work.cpp
  PUBLIC cs_results)
