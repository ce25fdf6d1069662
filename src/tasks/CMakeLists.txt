circuitsweep_library(tasks
  SOURCES generator.cpp tasks.cpp
  PUBLIC cs_readers)
