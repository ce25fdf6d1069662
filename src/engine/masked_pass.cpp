#include "engine/masked_pass.h"

#include <algorithm>
#include <ranges>

#include "engine/answer_runs.h"
#include "engine/attention.h"
#include "engine/mask_bands.h"
#include "engine/masked_run.h"
#include "engine/sublayer.h"
#include "engine/token_batch.h"

namespace circuitsweep::engine {
namespace {

class MaskedPass {
 public:
  MaskedPass(Context& context, const TokenBatch& batch, const MaskLayout& layout, const MaskMatrices& mask)
      : context_(context),
        model_(context.model()),
        batch_(batch),
        layout_(layout),
        mask_(mask),
        pass_{.tokens = batch.tokens, .base_qkv = batch.base.run.qkv},
        buffers_(context.workspace.lay_out<MaskedBuffers>(model_, MaskExtent::of(layout), pass_.rows())),
        input_rows_(std::from_range,
                    layout.needs | std::views::transform([&](Need need) { return batch_.rows_at(need); })),
        input_rows_table_(context.table(input_rows_)),
        bands_(context, mask, buffers_, input_rows_) {}

  // Gives the final streams, [last tokens, d_model].
  Tensor forward() {
    start();
    for (const auto [index, layer] : std::views::enumerate(layout_.layers)) {
      bands_.forward(Band::into_layer(model_, layer), /*accumulate=*/false);
      run_heads(Sublayer::attention(static_cast<int>(index)), layer);
      bands_.forward(Band::within_layer(model_, layer), /*accumulate=*/true);
      if (layer.mlp) run_mlp(Sublayer::mlp(model_, static_cast<int>(index)), *layer.mlp);
    }
    bands_.forward(Band::into_logits(model_, layout_), /*accumulate=*/false);
    const Tensor final = final_streams();
    context_.add(rows_of(final), batch_.base.stream(Depth::last(model_)), final);
    return final;
  }

  // Where the gradient at the final streams must be before backward().
  Tensor d_final() const { return top(buffers_.d_normalised[0], batch_.tokens.last_rows); }

  // Gives each row's gradient at the mask, [rows, slots · inputs].
  Tensor backward() {
    context_.copy(rows_of(d_final()), final_streams());
    bands_.backward(Band::into_logits(model_, layout_));
    for (const auto [index, layer] : std::views::enumerate(layout_.layers) | std::views::reverse) {
      if (layer.mlp) mlp_backward(Sublayer::mlp(model_, static_cast<int>(index)), *layer.mlp);
      bands_.backward(Band::within_layer(model_, layer));
      heads_backward(Sublayer::attention(static_cast<int>(index)), layer);
      bands_.backward(Band::into_layer(model_, layer));
    }
    return buffers_.d_mask.flatten(1);
  }

 private:
  using Layer = MaskLayout::Layer;

  Tensor final_streams() const {
    return top(buffers_.inputs.select(1, layout_.inputs() - 1), batch_.tokens.last_rows);
  }

  // Sets the first `count` vectors of each of a stack's matrices to 0.
  void clear(const Tensor& stack, std::int64_t count) {
    const std::int64_t width = count * stack.size(2);
    context_.run(kernels::Clear{.width = static_cast<int>(width), .out = rows_of(stack.flatten(1))},
                 {.rows = stack.size(0), .width = width});
  }

  // The products read every slot at every row, so whatever a pass does not compute must be 0.
  void start() {
    const int slots = Band::into_logits(model_, layout_).slots;  // no band reads more
    for (const Tensor& stack : {buffers_.deltas, buffers_.d_deltas}) clear(stack, slots);
    clear(buffers_.d_mask, buffers_.d_mask.size(1));
    clear(buffers_.prepared.narrow(0, 0, layout_.inputs()), pass_.rows());
    context_.run(batch_.difference(std::nullopt, buffers_.deltas.select(1, 0)), {.rows = pass_.rows()});
    if (!model_.post_norms) return;
    clear(buffers_.head_outputs, layout_.slots);
    context_.copy(every_row(floats(mask_.by_input)), buffers_.by_input.flatten(1));
    context_.copy(every_row(floats(mask_.by_slot)), buffers_.by_slot.flatten(1));
  }

  kernels::MaskedInputs inputs_from(int first) const {
    return {.norm = context_.norm(),
            .values = rows_of(buffers_.inputs.select(1, first)),
            .rows = input_rows_table_.data() + first};
  }

  // From `inputs` to `normalised`.
  void normalise_inputs(const Sublayer& sublayer, int first, int count) {
    context_.run(kernels::NormaliseInputs{.inputs = inputs_from(first),
                                          .base = batch_.base.stream(sublayer.input),
                                          .out = operand(buffers_.normalised),
                                          .out_job_stride = buffers_.normalised.stride(0)},
                 {.rows = pass_.rows(), .jobs = count});
  }

  // From `d_normalised` to `inputs`.
  void inputs_backward(int first, int count) {
    context_.run(kernels::InputsBackward{.inputs = inputs_from(first),
                                         .gradient = rows_of(buffers_.d_normalised),
                                         .gradient_job_stride = buffers_.d_normalised.stride(0)},
                 {.rows = pass_.rows(), .jobs = count});
  }

  // A layer's work on its heads. Stacks are indexed from the layer's first input and its first head.
  struct HeadJobs {
    std::vector<kernels::PrepareHeads::Job> projections;
    FactorsByRows by_projection;
    FactorsByRows by_head;
  };

  HeadJobs head_jobs(const Layer& layer) const {
    HeadJobs jobs;
    for (const auto [index, head] : std::views::enumerate(layer.heads)) {
      jobs.by_head[batch_.rows_at(head.need)].push_back({.a = index, .b = head.index, .c = index});
      for (const auto [port, input] : std::views::enumerate(head.inputs)) {
        if (input == MaskLayout::kNone) continue;
        const int column = head_layout(model_).column(static_cast<int>(port), head.index);
        const int job = input - layer.first_input;
        jobs.projections.push_back({.column = column, .rows = input_rows_[input]});
        jobs.by_projection[input_rows_[input]].push_back({.a = job, .b = column, .c = job});
      }
    }
    return jobs;
  }

  // The matrix of a head's q, k or v in a stack that starts at the input `first`, or null if it has none.
  static float* port_in(const Tensor& stack, const MaskLayout::Head& head, Port port, int first = 0) {
    const int input = head.inputs[std::to_underlying(port)];
    return input == MaskLayout::kNone ? nullptr : floats(stack) + (input - first) * stack.stride(0);
  }
  // The heads' slots of [rows, slots, d_model], as a stack [heads, rows, d_model].
  static Tensor heads_in(const Tensor& slots, const Layer& layer) {
    return slots.narrow(1, layer.heads.front().slot, std::ssize(layer.heads)).transpose(0, 1);
  }
  Tensor output_matrices(const Sublayer& attention) const {
    return context_.weights(attention).out.unflatten(0, {model_.heads, model_.d_head});
  }

  void run_heads(const Sublayer& attention, const Layer& layer) {
    if (layer.heads.empty()) return;
    const HeadJobs jobs = head_jobs(layer);
    const Tensor projected = buffers_.projected.slice(0, layer.first_input);
    normalise_inputs(attention, layer.first_input, layer.head_inputs);
    context_.multiply_by_rows(buffers_.normalised, by_head(context_.weights(attention).in, model_.d_head),
                              projected, jobs.by_projection);
    context_.run(kernels::PrepareHeads{.settings = head_settings(context_, attention, pass_),
                                       .in = rows_of(projected),
                                       .out = rows_of(buffers_.prepared[layer.first_input]),
                                       .job_stride = projected.stride(0),
                                       .jobs = context_.table(jobs.projections).data()},
                 {.rows = pass_.rows(), .jobs = layer.head_inputs});
    std::vector<kernels::Attend::Job> heads;
    for (const auto [index, head] : std::views::enumerate(layer.heads)) {
      heads.push_back({.head = head.index,
                       .rows = batch_.rows_at(head.need),
                       .q = port_in(buffers_.prepared, head, Port::Q),
                       .k = port_in(buffers_.prepared, head, Port::K),
                       .v = port_in(buffers_.prepared, head, Port::V),
                       .out = index * buffers_.narrow.stride(0)});
    }
    context_.run(kernels::Attend{.shape = attention_shape(context_, attention, pass_),
                                 .jobs = context_.table(heads).data(),
                                 .qkv_stride = model_.d_head,
                                 .out = operand(buffers_.narrow),
                                 .base_z = batch_.base.rows(batch_.base.run.z[attention.layer])},
                 {.rows = pass_.rows(),
                  .jobs = std::ssize(heads),
                  .scratch = kernels::Attend::scratch(head_layout(model_), batch_.tokens.longest)});
    context_.multiply_by_rows(buffers_.narrow, output_matrices(attention),
                              heads_in(model_.post_norms ? buffers_.head_outputs : buffers_.deltas, layer),
                              jobs.by_head);
    if (model_.post_norms) weigh_heads(attention, layer);
  }

  void heads_backward(const Sublayer& attention, const Layer& layer) {
    if (layer.heads.empty()) return;
    if (model_.post_norms) weigh_heads_backward(attention, layer);
    const HeadJobs jobs = head_jobs(layer);
    const Tensor d_outputs = heads_in(buffers_.d_deltas, layer);
    context_.run(kernels::FinishExpansion{.width = model_.d_model,
                                          .linear = rows_of(d_outputs),
                                          .linear_job_stride = d_outputs.stride(0),
                                          .out = operand(buffers_.normalised),
                                          .out_job_stride = buffers_.normalised.stride(0)},
                 {.rows = pass_.rows(), .jobs = d_outputs.size(0)});
    zero(buffers_.d_z.flatten(1));
    context_.multiply_by_rows(buffers_.normalised, output_matrices(attention).transpose(1, 2), buffers_.d_z,
                              jobs.by_head);

    std::vector<kernels::AttendBackward::Job> heads;
    for (const auto [index, head] : std::views::enumerate(layer.heads)) {
      heads.push_back({.head = head.index,
                       .q = port_in(buffers_.prepared, head, Port::Q),
                       .k = port_in(buffers_.prepared, head, Port::K),
                       .v = port_in(buffers_.prepared, head, Port::V),
                       .dz = floats(buffers_.d_z[index]),
                       .dq = port_in(buffers_.d_prepared, head, Port::Q, layer.first_input),
                       .dk = port_in(buffers_.d_prepared, head, Port::K, layer.first_input),
                       .dv = port_in(buffers_.d_prepared, head, Port::V, layer.first_input)});
    }
    run_attend_backward(context_,
                        {.shape = attention_shape(context_, attention, pass_),
                         .qkv_stride = model_.d_head,
                         .dz_stride = model_.d_head,
                         .gradient_stride = model_.d_head,
                         .statistics = rows_of(buffers_.statistics)},
                        heads, pass_);
    context_.run(kernels::ProjectionsBackward{.settings = head_settings(context_, attention, pass_),
                                              .projected = rows_of(buffers_.projected[layer.first_input]),
                                              .gradient = rows_of(buffers_.d_prepared),
                                              .job_stride = buffers_.d_prepared.stride(0),
                                              .jobs = context_.table(jobs.projections).data(),
                                              .out = operand(buffers_.narrow),
                                              .out_job_stride = buffers_.narrow.stride(0)},
                 {.rows = pass_.rows(), .jobs = layer.head_inputs, .scratch = model_.d_head});
    context_.multiply_by_rows(buffers_.narrow,
                              by_head(context_.weights(attention).in, model_.d_head).transpose(1, 2),
                              buffers_.d_normalised, jobs.by_projection);
    inputs_backward(layer.first_input, layer.head_inputs);
  }

  // The inputs that read a layer's heads are those from this one on.
  int first_reader(const Layer& layer) const {
    return layer.first_input + layer.head_inputs + (layer.mlp && model_.parallel_block ? 1 : 0);
  }
  // By row, where the weights from a layer's heads to their readers start in [rows, slots, inputs].
  kernels::Rows head_weights_in(const Tensor& by_slot, const Layer& layer) const {
    return rows_of(by_slot.select(1, layer.first_slot).slice(1, first_reader(layer)));
  }

  kernels::NormedHeads normed_heads(const Sublayer& attention, const Layer& layer) const {
    return {.norm = context_.norm(),
            .weight = floats(context_.weights(attention).post_norm),
            .count = layer.head_slots,
            .readers = layout_.inputs() - first_reader(layer),
            .outputs = rows_of(buffers_.head_outputs.select(1, layer.first_slot)),
            .products = rows_of(buffers_.head_products[attention.layer]),
            .mask = rows_of(mask_.by_slot.slice(0, layer.first_slot).slice(1, first_reader(layer)))};
  }

  void weigh_heads(const Sublayer& attention, const Layer& layer) {
    context_.copy(batch_.base.rows(batch_.base.run.head_sums[attention.layer]),
                  buffers_.head_outputs.select(1, layer.first_slot));
    context_.run(
        kernels::WeighHeads{
            .heads = normed_heads(attention, layer),
            .deltas = rows_of(buffers_.deltas.select(1, layer.first_slot)),
            .by_reader = rows_of(buffers_.by_input.select(1, first_reader(layer)).slice(1, layer.first_slot)),
            .reader_stride = buffers_.by_input.stride(1),
            .by_head = head_weights_in(buffers_.by_slot, layer)},
        {.rows = pass_.rows()});
  }

  void weigh_heads_backward(const Sublayer& attention, const Layer& layer) {
    const kernels::NormedHeads heads = normed_heads(attention, layer);
    context_.run(
        kernels::WeighHeadsBackward{.heads = heads,
                                    .d_deltas = rows_of(buffers_.d_deltas.select(1, layer.first_slot)),
                                    .d_mask = head_weights_in(buffers_.d_mask, layer)},
        {.rows = pass_.rows(), .scratch = heads.readers + heads.count * heads.count});
  }

  SublayerBuffers mlp_buffers(const Sublayer& mlp, RowSet rows) const {
    return {.normalised = take_rows(buffers_.normalised[0], rows),
            .projected = take_rows(buffers_.hidden[mlp.layer], rows),
            .inner = take_rows(buffers_.activated, rows),
            .product = take_rows(buffers_.mlp_products[model_.post_norms ? mlp.layer : 0], rows)};
  }

  void run_mlp(const Sublayer& sublayer, const MaskLayout::Mlp& mlp) {
    const RowSet rows = input_rows_[mlp.input];
    const SublayerBuffers buffers = mlp_buffers(sublayer, rows);
    const Tensor delta = buffers_.d_normalised[0];
    normalise_inputs(sublayer, mlp.input, 1);
    context_.multiply(buffers.normalised, context_.weights(sublayer).in, buffers.projected);
    activate(context_, context_.weights(sublayer), buffers.projected, buffers.inner);
    context_.multiply(buffers.inner, context_.weights(sublayer).out, buffers.product);
    const std::vector<kernels::OutputDelta::Job> job{{.rows = rows, .delta = floats(delta)}};
    context_.run(kernels::OutputDelta{.settings = output_settings(context_, sublayer),
                                      .product = rows_of(buffers.product),
                                      .base_before = batch_.base.stream(sublayer.before),
                                      .base_after = batch_.base.stream(sublayer.after),
                                      .jobs = context_.table(job).data()},
                 {.rows = rows.count});
    context_.copy(rows_of(delta), take_rows(buffers_.deltas.select(1, mlp.slot), rows));
  }

  void mlp_backward(const Sublayer& sublayer, const MaskLayout::Mlp& mlp) {
    const RowSet rows = input_rows_[mlp.input];
    const SublayerBuffers buffers = mlp_buffers(sublayer, rows);
    const Tensor d_hidden = take_rows(buffers_.d_hidden, rows);
    add_output_backward(context_, sublayer, buffers, buffers_.d_deltas.select(1, mlp.slot),
                        take_rows(buffers_.d_activated, rows));
    activate(context_, context_.weights(sublayer), buffers.projected, d_hidden, buffers_.d_activated);
    context_.multiply(d_hidden, context_.weights(sublayer).in.t(), take_rows(buffers_.d_normalised[0], rows));
    inputs_backward(mlp.input, 1);
  }

  Context& context_;
  const Architecture& model_;
  const TokenBatch& batch_;
  const MaskLayout& layout_;
  const MaskMatrices& mask_;
  Pass pass_;
  MaskedBuffers buffers_;
  std::vector<RowSet> input_rows_;  // by input: where it is needed
  Table<RowSet> input_rows_table_;
  BandProducts bands_;
};

void add_masked_part(Context& context, const ReferenceRuns& reference, const Mask& mask, Metric metric,
                     MaskedRun& run) {
  const BatchOptions options{.fixed = FixedRun::of(reference.pairs, Fill::Corrupted),
                             .sharing = Sharing::WithinBranches};
  const MaskLayout layout(context.model(), mask, options.fixed.shifted);
  const MaskExtent extent = MaskExtent::of(layout);
  const MaskMatrices matrices = MaskMatrices::of(context, layout, mask.weights);
  const auto column_of = [&](MaskLayout::Cell cell) {
    return cell.slot == MaskLayout::kNone ? MaskedResults::kNoColumn : cell.slot * extent.inputs + cell.input;
  };
  MaskedResults results(context, reference, metric,
                        {std::from_range, layout.cells | std::views::transform(column_of)});
  for (const Range targets : split_evenly(rows_by_target(reference, options),
                                          masked_rows(context.model(), context.tuning, extent))) {
    const TokenBatch batch = TokenBatch::of(context, reference, targets, options);
    MaskedPass pass(context, batch, layout, matrices);
    const Tensor values = results.measure(batch, pass.forward(), pass.d_final());
    results.add(batch, values, pass.backward());
  }
  std::move(results).append_to(run);
}

}  // namespace

MaskedRun run_masked(Context& context, const ReferenceRuns& reference, const Mask& mask, Metric metric) {
  require_gradient(metric);
  MaskedRun run;
  for (const ReferenceRuns& part : runs_for(context, reference, {&metric, 1}))
    add_masked_part(context, part, mask, metric, run);
  return run;
}

}  // namespace circuitsweep::engine
