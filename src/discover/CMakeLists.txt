circuitsweep_library(discover
  SOURCES training.cpp
  PUBLIC cs_engine
  PRIVATE cs_base)
