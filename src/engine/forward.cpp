#include "engine/forward.h"

namespace circuitsweep::engine {
namespace {

void attend(Context& context, int layer, const Pass& pass, const LayerBuffers& buffers, const Tensor& z,
            int outputs) {
  const kernels::HeadLayout layout = context.head_layout();
  const auto column = [&, qkv = floats(buffers.qkv)](int index) { return qkv + index * layout.d_head; };
  std::vector<kernels::Attend::Job> jobs;
  jobs.reserve(layout.heads);
  for (int head = 0; head < layout.heads; ++head) {
    jobs.push_back({.head = head,
                    .rows = outputs,
                    .q = column(head),
                    .k = column(layout.key(head)),
                    .v = column(layout.value(head)),
                    .out = head * layout.d_head});
  }
  const kernels::AttentionShape shape =
      context.attention(layer, pass.tokens, pass.copies, pass.fixed_qkv[layer]);
  context.run(kernels::Attend{.shape = shape,
                              .jobs = context.table(jobs).data(),
                              .own_stride = buffers.qkv.stride(0),
                              .out = operand(z),
                              .z = rows(buffers.z)},
              {outputs, layout.heads, kernels::Attend::scratch(layout, pass.tokens.longest)});
}

}  // namespace

LayerScratch::LayerScratch(Arena& arena, const Architecture& model, std::int64_t rows)
    : normalised(arena.matrix(rows, model.d_model, arena.operand())),
      z(arena.matrix(rows, z_width(model), arena.operand())),
      activated(arena.matrix(rows, model.d_mlp, arena.operand())) {}

Tensor embed(const Context& context, const std::vector<Token>& tokens) {
  const Tensor chosen = context.weights().embedding.index_select(0, context.table(tokens).tensor());
  return chosen.to(at::kFloat).mul_(context.model().embedding_scale);
}

void start_stream(const Context& context, const Tokens& tokens, const Tensor& embedding,
                  const Tensor& stream) {
  stream.copy_(embedding);
  if (context.model().learned_positions)
    stream.add_(context.weights().positions.index_select(0, tokens.positions.tensor()));
}

void project_heads(Context& context, int layer, const Pass& pass, const LayerBuffers& buffers,
                   const LayerScratch& scratch) {
  context.run(kernels::Normalise{context.norm(), rows(buffers.before), operand(scratch.normalised)},
              {pass.rows()});
  context.multiply(scratch.normalised, context.weights().layers[layer].qkv, buffers.projected);
  prepare_heads(context, layer, pass, buffers);
}

void prepare_heads(Context& context, int layer, const Pass& pass, const LayerBuffers& buffers) {
  context.run(kernels::PrepareHeads{.stage = context.head_stage(layer, pass.tokens, pass.copies),
                                    .in = rows(buffers.projected),
                                    .out = rows(buffers.qkv),
                                    .job_stride = context.model().d_head},
              {pass.rows(), context.head_layout().columns()});
}

void add_heads(Context& context, int layer, const Tensor& z, const LayerBuffers& buffers) {
  context.multiply(z, context.weights().layers[layer].output, top(buffers.head_sum, z.size(0)));
  context.run(kernels::AddOutput{context.attention_output(layer), rows(buffers.head_sum),
                                 rows(buffers.before), rows(buffers.middle)},
              {z.size(0)});
}

void project_mlp(Context& context, int layer, const LayerBuffers& buffers, const Tensor& normalised,
                 const Tensor& hidden) {
  const Tensor& input = context.model().parallel_block ? buffers.before : buffers.middle;
  context.run(kernels::Normalise{context.norm(), rows(input), operand(normalised)}, {hidden.size(0)});
  context.multiply(top(normalised, hidden.size(0)), context.weights().layers[layer].mlp_in, hidden);
}

void finish_mlp(Context& context, int layer, const Tensor& hidden, const Tensor& activated,
                const Tensor& product) {
  const std::int64_t count = hidden.size(0);
  context.run(context.activation(layer, hidden, activated), {count});
  context.multiply(top(activated, count), context.weights().layers[layer].mlp_out, top(product, count));
}

void run_layer(Context& context, int layer, const Pass& pass, const LayerBuffers& buffers,
               const LayerScratch& scratch, int outputs) {
  project_heads(context, layer, pass, buffers, scratch);
  attend(context, layer, pass, buffers, scratch.z, outputs);
  finish_layer(context, layer, buffers, scratch, outputs);
}

void finish_layer(Context& context, int layer, const LayerBuffers& buffers, const LayerScratch& scratch,
                  int outputs) {
  add_heads(context, layer, top(scratch.z, outputs), buffers);

  const Tensor hidden = top(buffers.hidden, outputs);
  project_mlp(context, layer, buffers, scratch.normalised, hidden);
  finish_mlp(context, layer, hidden, scratch.activated, buffers.mlp_product);
  context.run(kernels::AddOutput{context.mlp_output(layer), rows(buffers.mlp_product), rows(buffers.middle),
                                 rows(buffers.after)},
              {outputs});
}

}  // namespace circuitsweep::engine
