circuitsweep_library(circuit SOURCES circuit.cpp PUBLIC cs_base)
