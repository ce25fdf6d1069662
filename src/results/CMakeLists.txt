circuitsweep_library(results
  SOURCES folder.cpp progress.cpp results.cpp stages.cpp
  PUBLIC cs_plan cs_store)
