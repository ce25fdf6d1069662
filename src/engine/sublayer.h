#pragma once

// The steps that attention and MLPs have in common, forward and backward:
//
//   input -> norm -> first matrix -> attention or activation -> second matrix -> bias, post-norm -> add
//
// attention.h has attention's middle step. A step that takes a number of `rows` works on that many rows from
// the top of its buffers.

#include <vector>

#include "engine/backward_rules.h"
#include "engine/pass.h"

namespace circuitsweep::engine {

// [tokens, d_model] in float32: the `input` node's output.
Tensor embed(Context& context, const std::vector<Token>& tokens);
// stream = embedding, plus any learned positions
void start_stream(Context& context, const Tokens& tokens, const Tensor& embedding, const Tensor& stream);

kernels::OutputSettings output_settings(const Context& context, const Sublayer& sublayer);

// From `input` to `projected`.
void project_input(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers, int rows);
// An MLP's activations, for the rows of `hidden`, which is its `projected`. Given the gradient at the
// activations, it writes the gradient at `hidden` to `out` instead.
void activate(Context& context, const SublayerWeights& mlp, const Tensor& hidden, const Tensor& out,
              const Tensor& d_activated = {}, const BackwardRules& rules = {});
// From `inner` and `before` to `after`.
void add_output(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers, int rows);
// Its last step, from `product` and `before` to `after`.
void finish_output(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers, int rows);
// The whole sublayer. Only the first `outputs` rows get an output, but attention computes the keys and values
// of all the pass's rows.
void run_sublayer(Context& context, const Sublayer& sublayer, const Pass& pass,
                  const SublayerBuffers& buffers, int outputs);

// From the gradient at `after` to the gradient at `inner`, on the rows of `d_inner`. Overwrites `normalised`.
// It applies the rules' shares.
void add_output_backward(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers,
                         const Tensor& d_after, const Tensor& d_inner, const BackwardRules& rules = {});
// From the gradient at `projected` to the gradient at `input`, on the rows of `d_projected`.
void project_input_backward(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers,
                            const Tensor& d_projected, const Tensor& d_input,
                            const BackwardRules& rules = {});

}  // namespace circuitsweep::engine
