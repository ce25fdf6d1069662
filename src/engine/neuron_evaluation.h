#pragma once

// Neuron-level circuits. Heads and edges stay live, so a circuit takes a plain pass with the MLPs of
// neuron_mlp.h.

#include <cstddef>
#include <span>

#include "engine/neuron_mlp.h"
#include "engine/plain_buffers.h"

namespace circuitsweep::engine {

struct NeuronPassBuffers {
  NeuronPassBuffers(Arena& arena, const Architecture& model, std::int64_t rows)
      : plain(arena, model, rows), neurons(arena, model, rows) {}

  PlainBuffers plain;
  NeuronBuffers neurons;
};

// Throws std::invalid_argument if the circuit is of another model's neurons.
NeuronLists list_neurons(const Architecture& model, const Circuit& circuit, Intervention intervention);
NeuronLists list_knockout(const Architecture& model, std::size_t neuron);  // It alone is fixed.

// [circuits, the block's targets, d_model]: the stream that the logits read at each target's last token.
Tensor neuron_streams(Context& context, const ReferenceRuns& reference, std::span<const NeuronLists> circuits,
                      const FixedRun& fixed);

}  // namespace circuitsweep::engine
