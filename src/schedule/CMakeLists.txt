circuitsweep_library(schedule
  SOURCES estimate.cpp rounds.cpp teams.cpp work.cpp
  PUBLIC cs_results)
