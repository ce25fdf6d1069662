circuitsweep_library(tasks
  SOURCES built_in.cpp capitals.cpp mmlu.cpp templates.cpp
  PUBLIC cs_readers)
