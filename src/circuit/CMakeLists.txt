circuitsweep_library(circuit
  SOURCES circuit.cpp listing.cpp names.cpp read.cpp scores.cpp select.cpp size.cpp write.cpp
  PUBLIC cs_base)
