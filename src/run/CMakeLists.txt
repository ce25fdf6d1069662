circuitsweep_library(run
  SOURCES compute.cpp prepare.cpp rank.cpp runner.cpp sweep.cpp worker.cpp
  PUBLIC cs_schedule)
