circuitsweep_library(engine
  SOURCES ablation.cpp attention.cpp attribution.cpp blocks.cpp context.cpp cost.cpp densify.cpp edge_products.cpp
          engine.cpp evaluation.cpp exact.cpp fixed_run.cpp gradients.cpp liveness.cpp magnitude.cpp means.cpp
          memory.cpp mix_list.cpp packing.cpp pass_buffers.cpp patched_pass.cpp random_weights.cpp readout.cpp
          reference.cpp schedule.cpp slots.cpp sublayer.cpp sums.cpp token_batch.cpp weights.cpp
          mask_bands.cpp mask_layout.cpp masked_buffers.cpp masked_pass.cpp removal_schedules.cpp removals.cpp
          answer_lists.cpp answer_runs.cpp map_pass.cpp map_prompts.cpp masked_neurons.cpp masked_run.cpp neuron_evaluation.cpp
          neuron_mlp.cpp neuron_scores.cpp pair_checks.cpp shifted_run.cpp targets.cpp
  PUBLIC cs_model cs_circuit
  PRIVATE cs_base cs_kernels)
