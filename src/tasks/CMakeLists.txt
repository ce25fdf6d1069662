circuitsweep_library(tasks
  SOURCES built_in.cpp mmlu.cpp templates.cpp
  PUBLIC cs_readers)
