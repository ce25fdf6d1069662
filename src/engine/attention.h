#pragma once

// Attention's steps between its two matrices, forward and backward.

#include <optional>

#include "engine/backward_rules.h"
#include "engine/pass.h"

namespace circuitsweep::engine {

inline kernels::HeadLayout head_layout(const Architecture& model) {
  return {.heads = model.heads, .kv_heads = model.kv_heads, .d_head = model.d_head};
}

// A layer's settings as the kernels take them. The patched pass uses them to run single heads.
kernels::HeadSettings head_settings(Context& context, const Sublayer& attention, const Pass& pass);
kernels::AttentionShape attention_shape(const Context& context, const Sublayer& attention, const Pass& pass);

// From `projected` to `qkv`, or to `out` if that is given, on all rows.
void prepare_heads(Context& context, const Sublayer& attention, const Pass& pass,
                   const SublayerBuffers& buffers, const kernels::Rows& out = {});
// From `qkv` to `inner` and any `z`, on the first `outputs` rows. Given `only`, the two other ports come from
// the base run.
void attend(Context& context, const Sublayer& attention, const Pass& pass, const SublayerBuffers& buffers,
            int outputs, std::optional<Port> only = {});

struct AttentionGradients {
  AttentionGradients(Arena& arena, const Architecture& model, std::int64_t rows);

  Tensor d_z;             // [rows, z_width]
  Tensor d_destinations;  // [rows, 3 · z_width]: at `projected`, apart for each query head's q, k and v
  Tensor d_projected;     // [rows, qkv_width]: the same, summed over the query heads that share a k or v
  Tensor statistics;      // scratch
};

// Runs both halves of the kernel on these jobs.
void run_attend_backward(Context& context, kernels::AttendBackward kernel,
                         const std::vector<kernels::AttendBackward::Job>& jobs, const Pass& pass);

// From d_z to the other two gradients, on all rows; `qkv` is computed again from `projected`. Each
// destination's gradient · projected goes to `radial_weights` [rows, 3 · heads] (see gradients.h).
void attend_backward(Context& context, const Sublayer& attention, const Pass& pass,
                     const SublayerBuffers& buffers, const AttentionGradients& gradients,
                     const kernels::Rows& radial_weights, const BackwardRules& rules = {});

}  // namespace circuitsweep::engine
