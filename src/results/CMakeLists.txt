circuitsweep_library(results
  SOURCES cell_records.cpp circuits.cpp encoding.cpp folder.cpp progress.cpp results.cpp stages.cpp
  PUBLIC cs_plan cs_store)
