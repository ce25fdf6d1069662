circuitsweep_library(run
  SOURCES prepare.cpp resources.cpp runner.cpp sweep.cpp totals.cpp worker.cpp
  PUBLIC cs_schedule)
