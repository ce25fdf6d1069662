circuitsweep_library(model
  SOURCES checkpoint.cpp config.cpp family.cpp safetensors.cpp
  PUBLIC cs_base torch)
