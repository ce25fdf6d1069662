#include "engine/sublayer.h"

#include "engine/attention.h"

namespace circuitsweep::engine {
namespace {

const SublayerWeights& weights_of(const Context& context, const Sublayer& sublayer,
                                  const SublayerBuffers& buffers) {
  return buffers.weights != nullptr ? *buffers.weights : context.weights(sublayer);
}

}  // namespace

Tensor embed(Context& context, const std::vector<Token>& tokens) {
  return context.look_up(context.weights().embedding, tokens,
                         static_cast<float>(context.model().embedding_scale));
}

void start_stream(Context& context, const Tokens& tokens, const Tensor& embedding, const Tensor& stream) {
  // A model without learned positions has null rows here, which add nothing.
  context.add(rows_of(embedding), rows_of(context.weights().positions, tokens.positions.data()), stream);
}

kernels::OutputSettings output_settings(const Context& context, const Sublayer& sublayer) {
  const SublayerWeights& weights = context.weights(sublayer);
  return {.norm = context.norm(), .bias = floats(weights.out_bias), .post_norm = floats(weights.post_norm)};
}

void project_input(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers, int rows) {
  context.run(
      kernels::Normalise{
          .norm = context.norm(), .in = rows_of(buffers.input), .out = operand(buffers.normalised)},
      {.rows = rows});
  context.multiply(top(buffers.normalised, rows), weights_of(context, sublayer, buffers).in,
                   top(buffers.projected, rows));
}

void activate(Context& context, const SublayerWeights& mlp, const Tensor& hidden, const Tensor& out,
              const Tensor& d_activated, const BackwardRules& rules) {
  const auto width = static_cast<int>(mlp.out.size(0));
  context.run(kernels::Activate{.kind = context.model().activation,
                                .gated = context.model().gated_mlp,
                                .width = width,
                                .hidden = rows_of(hidden),
                                .bias = floats(mlp.in_bias),
                                .out = operand(out),
                                .gradient = rows_of(d_activated),
                                .secant_slope = rules.secant_slopes},
              {.rows = hidden.size(0), .width = width});
}

void add_output(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers, int rows) {
  context.multiply(top(buffers.inner, rows), context.weights(sublayer).out, top(buffers.product, rows));
  finish_output(context, sublayer, buffers, rows);
}

void finish_output(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers, int rows) {
  context.run(kernels::AddOutput{.settings = output_settings(context, sublayer),
                                 .product = rows_of(buffers.product),
                                 .before = rows_of(buffers.before),
                                 .after = rows_of(buffers.after)},
              {.rows = rows});
}

void run_sublayer(Context& context, const Sublayer& sublayer, const Pass& pass,
                  const SublayerBuffers& buffers, int outputs) {
  switch (sublayer.kind) {
    case Sublayer::Kind::Attention:
      project_input(context, sublayer, buffers, pass.rows());
      prepare_heads(context, sublayer, pass, buffers);
      attend(context, sublayer, pass, buffers, outputs);
      break;
    case Sublayer::Kind::Mlp:
      project_input(context, sublayer, buffers, outputs);
      activate(context, context.weights(sublayer), top(buffers.projected, outputs), buffers.inner);
      break;
  }
  add_output(context, sublayer, buffers, outputs);
}

void add_output_backward(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers,
                         const Tensor& d_after, const Tensor& d_inner, const BackwardRules& rules) {
  const SublayerWeights& weights = weights_of(context, sublayer, buffers);
  const Tensor d_product = top(buffers.normalised, d_inner.size(0));
  if (weights.post_norm.defined()) {
    context.run(kernels::NormBackward{.norm = rules.of(context.norm()),
                                      .in = rows_of(buffers.product),
                                      .gradient = rows_of(d_after),
                                      .out = operand(d_product),
                                      .weight = floats(weights.post_norm)},
                {.rows = d_product.size(0)});
  } else {
    context.copy(rows_of(d_after), d_product);
  }
  context.multiply(d_product, weights.out.t(), d_inner);
  const float share =
      sublayer.kind == Sublayer::Kind::Attention ? rules.attention_share : rules.mlp_share(context.model());
  if (share == 1) return;
  context.run(kernels::Blend{.width = static_cast<int>(d_inner.size(1)),
                             .out = operand(d_inner),
                             .a = rows_of(d_inner),
                             .a_weight = share},
              {.rows = d_inner.size(0)});
}

void project_input_backward(Context& context, const Sublayer& sublayer, const SublayerBuffers& buffers,
                            const Tensor& d_projected, const Tensor& d_input, const BackwardRules& rules) {
  const std::int64_t rows = d_projected.size(0);
  context.multiply(d_projected, weights_of(context, sublayer, buffers).in.t(), top(d_input, rows));
  context.run(kernels::NormBackward{.norm = rules.of(context.norm()),
                                    .in = rows_of(buffers.input),
                                    .gradient = rows_of(d_input),
                                    .out = operand(d_input)},
              {.rows = rows});
}

}  // namespace circuitsweep::engine
