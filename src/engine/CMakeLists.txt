circuitsweep_library(engine
  SOURCES ablation.cpp attribution.cpp blocks.cpp context.cpp densify.cpp edge_products.cpp engine.cpp evaluation.cpp exact.cpp
          forward.cpp gradients.cpp liveness.cpp magnitude.cpp means.cpp memory.cpp mix_list.cpp packing.cpp part.cpp pass_buffers.cpp
          patched_pass.cpp readout.cpp reference.cpp schedule.cpp weights.cpp
  PUBLIC cs_model cs_circuit
  PRIVATE cs_base cs_kernels)
