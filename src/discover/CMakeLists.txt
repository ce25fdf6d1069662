circuitsweep_library(discover
  SOURCES acdc.cpp edge_pruning.cpp fit.cpp mask_training.cpp mattr.cpp members.cpp microbatches.cpp
    soft_top.cpp training.cpp
  PUBLIC cs_engine
  PRIVATE cs_base)
