circuitsweep_library(schedule
  SOURCES estimate.cpp rounds.cpp work.cpp
  PUBLIC cs_results)
