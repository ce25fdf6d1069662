#pragma once

// The cells of patching maps. Many cells of one layer are stacked into one plain pass (map_prompts.h).

#include <cstdint>
#include <span>
#include <vector>

#include "engine/plain_buffers.h"

namespace circuitsweep::engine {

struct MapBuffers {
  MapBuffers(Arena& arena, const Architecture& model, std::int64_t rows)
      : plain(arena, model, rows), z(arena.matrix(rows, z_width(model))) {}

  PlainBuffers plain;
  Tensor z;  // of every head, with one of its inputs patched
};

// Engine::patch_slices
std::vector<MetricValues> patch_slices(Context& context, const ReferenceRuns& reference,
                                       std::span<const Slice> slices, std::span<const Metric> metrics);

}  // namespace circuitsweep::engine
