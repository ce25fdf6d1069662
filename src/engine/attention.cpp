#include "engine/attention.h"

namespace circuitsweep::engine {

kernels::HeadSettings head_settings(Context& context, const Sublayer& attention, const Pass& pass) {
  const Architecture& model = context.model();
  return {.layout = head_layout(model),
          .bias = floats(context.weights(attention).in_bias),
          .qk_norm = floats(context.weights(attention).qk_norm),
          .eps = context.norm().eps,
          .planes = static_cast<int>(model.attention[attention.layer].rotary_frequencies.size()),
          .rotation =
              rows_of(context.rotations(attention.layer, pass.tokens.longest), pass.tokens.positions.data()),
          .copies = pass.copies};
}

kernels::AttentionShape attention_shape(const Context& context, const Sublayer& attention, const Pass& pass) {
  const AttentionLayer& layer = context.model().attention[attention.layer];
  return {.layout = head_layout(context.model()),
          .scale = static_cast<float>(layer.scale),
          .cap = static_cast<float>(context.model().attention_cap),
          .window = layer.window > 0 ? layer.window : pass.tokens.longest,
          .prompts = pass.tokens.prompts.data(),
          .places = pass.tokens.places.data(),
          .rows = pass.rows(),
          .copies = pass.copies,
          .base_qkv = rows_of(pass.base_qkv[attention.layer])};
}

void prepare_heads(Context& context, const Sublayer& attention, const Pass& pass,
                   const SublayerBuffers& buffers, const kernels::Rows& out) {
  context.run(kernels::PrepareHeads{.settings = head_settings(context, attention, pass),
                                    .in = rows_of(buffers.projected),
                                    .out = out ? out : rows_of(buffers.qkv),
                                    .job_stride = context.model().d_head},
              {.rows = pass.rows(), .jobs = head_layout(context.model()).columns()});
}

void attend(Context& context, const Sublayer& attention, const Pass& pass, const SublayerBuffers& buffers,
            int outputs, std::optional<Port> only) {
  const kernels::HeadLayout layout = head_layout(context.model());
  const auto column = [&, qkv = floats(buffers.qkv)](Port port, int index) {
    return only.value_or(port) == port ? qkv + index * layout.d_head : nullptr;
  };
  std::vector<kernels::Attend::Job> jobs;
  jobs.reserve(layout.heads);
  for (int head = 0; head < layout.heads; ++head) {
    jobs.push_back({.head = head,
                    .rows = {.count = outputs},
                    .q = column(Port::Q, head),
                    .k = column(Port::K, layout.key(head)),
                    .v = column(Port::V, layout.value(head)),
                    .out = head * layout.d_head});
  }
  context.run(kernels::Attend{.shape = attention_shape(context, attention, pass),
                              .jobs = context.table(jobs).data(),
                              .qkv_stride = buffers.qkv.stride(0),
                              .out = operand(buffers.inner),
                              .z = rows_of(buffers.z)},
              {.rows = outputs,
               .jobs = layout.heads,
               .scratch = kernels::Attend::scratch(layout, pass.tokens.longest)});
}

AttentionGradients::AttentionGradients(Arena& arena, const Architecture& model, std::int64_t rows)
    : d_z(arena.matrix(rows, z_width(model))),
      d_destinations(arena.matrix(rows, 3 * z_width(model))),
      d_projected(arena.matrix(rows, qkv_width(model), arena.operand())),
      statistics(arena.matrix(rows, model.heads * kernels::AttendBackward::kStatistics)) {}

void run_attend_backward(Context& context, kernels::AttendBackward kernel,
                         const std::vector<kernels::AttendBackward::Job>& jobs, const Pass& pass) {
  const Table<kernels::AttendBackward::Job> table = context.table(jobs);
  kernel.jobs = table.data();
  for (const bool keys : {false, true}) {
    kernel.keys = keys;
    context.run(kernel, {.rows = pass.rows(),
                         .jobs = std::ssize(jobs),
                         .scratch = kernels::AttendBackward::scratch(pass.tokens.longest)});
  }
}

void attend_backward(Context& context, const Sublayer& attention, const Pass& pass,
                     const SublayerBuffers& buffers, const AttentionGradients& gradients,
                     const kernels::Rows& radial_weights, const BackwardRules& rules) {
  const kernels::HeadLayout layout = head_layout(context.model());
  prepare_heads(context, attention, pass, buffers);
  const auto column = [&](const Tensor& matrix, int index) { return floats(matrix) + index * layout.d_head; };
  std::vector<kernels::AttendBackward::Job> jobs;
  jobs.reserve(layout.heads);
  for (int head = 0; head < layout.heads; ++head) {
    jobs.push_back({.head = head,
                    .q = column(buffers.qkv, head),
                    .k = column(buffers.qkv, layout.key(head)),
                    .v = column(buffers.qkv, layout.value(head)),
                    .dz = column(gradients.d_z, head),
                    .dq = column(gradients.d_destinations, head),
                    .dk = column(gradients.d_destinations, layout.heads + head),
                    .dv = column(gradients.d_destinations, 2 * layout.heads + head)});
  }
  kernels::AttendBackward kernel{.shape = attention_shape(context, attention, pass),
                                 .qkv_stride = buffers.qkv.stride(0),
                                 .dz_stride = gradients.d_z.stride(0),
                                 .gradient_stride = gradients.d_destinations.stride(0),
                                 .statistics = rows_of(gradients.statistics)};
  run_attend_backward(context, kernel, jobs, pass);
  if (rules.temperature != 1) {  // replaces the gradients of the queries and keys
    kernel.shape.scale /= rules.temperature;
    kernel.shape.cap /= rules.temperature;
    for (kernels::AttendBackward::Job& job : jobs) job.dv = nullptr;
    run_attend_backward(context, kernel, jobs, pass);
  }
  kernels::HeadSettings settings = head_settings(context, attention, pass);
  settings.constant_divisor = rules.constant_divisors;
  context.run(kernels::PrepareHeadsBackward{.settings = settings,
                                            .projected = rows_of(buffers.projected),
                                            .gradient = rows_of(gradients.d_destinations),
                                            .radial_weights = radial_weights,
                                            .by_column = operand(gradients.d_projected)},
              {.rows = pass.rows(), .jobs = layout.columns(), .scratch = layout.d_head});
}

}  // namespace circuitsweep::engine
