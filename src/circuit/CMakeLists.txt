circuitsweep_library(circuit
  SOURCES circuit.cpp edge_lists.cpp json_listing.cpp names.cpp pickle.cpp read.cpp read_neurons.cpp scores.cpp
          select.cpp size.cpp torch_listing.cpp variants.cpp write.cpp
  PUBLIC cs_base)
circuitsweep_link_c_library(cs_circuit zip zip.h)
