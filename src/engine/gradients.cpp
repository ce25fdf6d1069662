#include "engine/gradients.h"

#include <algorithm>
#include <ranges>

#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// One forward and backward pass over plan.steps_at_once steps from `first_step` on. Each step is one copy of
// the batch's rows. The batch's changed run is the clean one, and its base run is the fixed one.
class GradientPass {
 public:
  GradientPass(Context& context, const GradientWork& work, const GradientPlan& plan, const Tape& tape,
               int first_step)
      : context_(context),
        model_(context.model()),
        batch_(work.batch),
        sums_(work.sums),
        tape_(tape),
        rules_(work.rules),
        path_(work.path),
        of_neurons_(plan.of_neurons),
        clean_weights_(work.path.clean_weights.subspan(first_step, plan.steps_at_once)),
        keep_hidden_(plan.keep_hidden),
        pass_{.tokens = batch_.tokens, .copies = plan.steps_at_once, .base_qkv = batch_.base.run.qkv} {
    std::vector<std::int32_t> rows(pass_.rows());
    for (int row = 0; row < pass_.rows(); ++row)
      rows[row] = row / pass_.copies * plan.steps + first_step + row % pass_.copies;
    step_rows_ = context.table(rows);
  }

  // Takes the place of forward() if the pass's only step is the clean or the fixed run.
  void recover() {
    const RunView& run = clean_weights_.front() == 1 ? batch_.changed : batch_.base;
    for (Depth depth; depth <= Depth::last(model_); depth = depth.next())
      context_.copy(run.stream(depth), stream(depth));
    for (int layer = 0; layer < model_.layers; ++layer) {
      context_.run(
          kernels::UnprepareHeads{.settings = head_settings(context_, Sublayer::attention(layer), pass_),
                                  .in = run.rows(run.run.qkv[layer]),
                                  .out = rows_of(tape_.projected[layer])},
          {.rows = pass_.rows(), .jobs = head_layout(model_).columns()});
    }
  }

  void forward() {
    start_path();
    for (const Sublayer& sublayer : sublayers(model_) | std::views::drop(path_.depth.index))
      run_sublayer(context_, sublayer, pass_, tape_.buffers(sublayer), outputs(sublayer));
  }

  void backward(Readout& readout) {
    seed(readout);
    const auto through_output = [&](const Sublayer& sublayer) {
      add_output_backward(context_, sublayer, tape_.buffers(sublayer), tape_.d_stream,
                          top(d_inner(sublayer), outputs(sublayer)), rules_);
    };
    const auto through_input = [&](const Sublayer& sublayer) {
      switch (sublayer.kind) {
        case Sublayer::Kind::Attention:
          through_attention(sublayer, tape_.buffers(sublayer));
          break;
        case Sublayer::Kind::Mlp:
          through_mlp(sublayer, tape_.buffers(sublayer));
          break;
      }
    };
    walk_backward(context_, tape_, pass_, lowest(),
                  {.through_output = through_output, .through_input = through_input});
  }

 private:
  const Tensor& stream(Depth depth) const { return tape_.stream[depth.index]; }
  int outputs(const Sublayer& sublayer) const { return pass_.outputs(model_, sublayer); }
  // The index of the last sublayer of the backward pass. For neurons it is the path's own MLP, or the first.
  int lowest() const {
    return of_neurons_ ? std::max(path_.depth.index - 1, Sublayer::mlp(model_, 0).index())
                       : path_.depth.index;
  }
  const Tensor& d_inner(const Sublayer& sublayer) const {
    return sublayer.kind == Sublayer::Kind::Attention ? tape_.attention.d_z : tape_.d_activated;
  }

  // Fills each step's rows of `out` with blend(the step's clean weight).
  template <class MakeBlend>
  void fill_steps(const Tensor& out, MakeBlend blend) {
    for (const auto [copy, weight] : std::views::enumerate(clean_weights_)) {
      kernels::Blend kernel = blend(weight);
      kernel.width = static_cast<int>(out.size(1));
      kernel.out = operand(every(out, copy, pass_.copies));
      context_.run(kernel, {.rows = batch_.tokens.rows});
    }
  }

  void interpolate(const kernels::Rows& clean, const kernels::Rows& fixed, const Tensor& out) {
    fill_steps(out, [&](float weight) {
      return kernels::Blend{.a = clean, .b = fixed, .a_weight = weight, .b_weight = 1 - weight};
    });
  }

  // Fills the stream at the path's depth.
  void start_path() {
    const RunView& clean = batch_.changed;
    const RunView& fixed = batch_.base;
    const std::optional<Sublayer> writer = writer_of(model_, path_.depth);
    if (!writer) {
      interpolate(clean.stream(path_.depth), fixed.stream(path_.depth), stream(path_.depth));
      return;
    }
    const auto move_inner = [&](const kernels::Rows& to, const kernels::Rows& from) {  // before any post-norm
      const SublayerBuffers buffers = tape_.buffers(*writer);
      fill_steps(buffers.before, [&](float) { return kernels::Blend{.a = clean.stream(writer->before)}; });
      interpolate(to, from, buffers.inner);
      add_output(context_, *writer, buffers, outputs(*writer));
    };
    switch (writer->kind) {
      case Sublayer::Kind::Attention:
        move_inner(clean.rows(clean.run.z[writer->layer]), fixed.rows(fixed.run.z[writer->layer]));
        break;
      case Sublayer::Kind::Mlp:
        if (of_neurons_) {
          move_inner(rows_of(path_.clean_neurons), rows_of(path_.fixed_neurons));
          break;
        }
        context_.run(batch_.difference(writer, tape_.d_input), {.rows = batch_.tokens.rows});
        fill_steps(stream(path_.depth), [&](float weight) {
          return kernels::Blend{
              .a = clean.stream(path_.depth), .b = rows_of(tape_.d_input), .b_weight = weight - 1};
        });
        break;
    }
  }

  // Starts d_stream as the metric's gradient at the final stream.
  void seed(Readout& readout) {
    const Tensor d_final = tape_.start_backward(pass_);
    readout.measure(top(tape_.stream.back(), pass_.last_rows()),
                    context_.table(batch_.targets_by_last_row(pass_.copies)), d_final, rules_);
    sum_steps(d_final, sums_.logits);
  }

  // This pass's rows of a [rows · steps, width] matrix.
  kernels::Rows step_rows(const Tensor& matrix) const { return rows_of(matrix, step_rows_.data()); }

  void sum_steps(const Tensor& gradient, const Tensor& total, const float* weights = nullptr) {
    context_.run(kernels::SumSteps{.width = static_cast<int>(total.size(1)),
                                   .steps = pass_.copies,
                                   .in = rows_of(gradient),
                                   .total = rows_of(total),
                                   .weights = weights},
                 {.rows = gradient.size(0) / pass_.copies});
  }

  // From d_activated to d_input, which is also the gradient of the MLP's destination.
  void through_mlp(const Sublayer& mlp, const SublayerBuffers& buffers) {
    const int rows = outputs(mlp);
    if (of_neurons_) {
      sum_steps(top(tape_.d_activated, rows), sums_.neurons[mlp.layer]);
      if (mlp.index() == lowest()) return;
    }
    if (!keep_hidden_) project_input(context_, mlp, buffers, rows);
    activate(context_, context_.weights(mlp), top(buffers.projected, rows), tape_.d_hidden, tape_.d_activated,
             rules_);
    project_input_backward(context_, mlp, buffers, top(tape_.d_hidden, rows), tape_.d_input, rules_);
    if (!of_neurons_) sum_steps(top(tape_.d_input, rows), sums_.mlp[mlp.layer]);
  }

  // From d_z to the terms of the q, k and v destinations, and to d_input if an earlier sublayer needs it.
  void through_attention(const Sublayer& attention, const SublayerBuffers& buffers) {
    const int layer = attention.layer;
    attend_backward(context_, attention, pass_, buffers, tape_.attention,
                    step_rows(sums_.radial_weights[of_neurons_ ? 0 : layer]), rules_);
    if (!of_neurons_) {
      context_.run(kernels::NormTerms{.norm = rules_.of(context_.norm()),
                                      .in = rows_of(buffers.input),
                                      .radial = step_rows(sums_.radial[layer]),
                                      .scale = floats(tape_.norm_scales)},
                   {.rows = pass_.rows()});
      sum_steps(tape_.attention.d_destinations, sums_.linear[layer], floats(tape_.norm_scales));
    }
    if (attention.index() > lowest())
      project_input_backward(context_, attention, buffers, tape_.attention.d_projected, tape_.d_input,
                             rules_);
  }

  Context& context_;
  const Architecture& model_;
  const TokenBatch& batch_;
  const DestinationGradients& sums_;
  const Tape& tape_;
  BackwardRules rules_;
  const Path& path_;
  bool of_neurons_;
  std::span<const float> clean_weights_;
  bool keep_hidden_;
  Pass pass_;
  RowTable step_rows_;
};

}  // namespace

DestinationGradients::DestinationGradients(Arena& arena, const Architecture& model,
                                           const GradientPlan& plan) {
  const int layers = plan.of_neurons ? 0 : model.layers;
  linear = arena.matrices(layers, plan.rows, 3 * z_width(model));
  radial = arena.matrices(layers, plan.rows * plan.steps, model.d_model);
  radial_weights = arena.matrices(std::max(layers, 1), plan.rows * plan.steps, 3 * model.heads);
  mlp = arena.matrices(layers, plan.rows, model.d_model);
  neurons = arena.matrices(model.layers - layers, plan.rows, model.d_mlp);
  logits = arena.matrix(plan.rows, model.d_model);
}

Tape::Tape(Arena& arena, const Architecture& model, const GradientPlan& plan)
    : rows(plan.rows * plan.steps_at_once),
      operands(arena, model, rows),
      stream(arena.matrices(Depth::count(model), rows, model.d_model)),
      projected(arena.matrices(model.layers, rows, qkv_width(model))),
      head_sums(arena.matrices(model.post_norms ? model.layers : 1, rows, model.d_model)),
      hidden(arena.matrices(plan.keep_hidden ? model.layers : 1, rows, hidden_width(model))),
      mlp_products(arena.matrices(model.post_norms ? model.layers : 1, rows, model.d_model)),
      qkv(arena.matrix(rows, qkv_width(model))),
      d_stream(arena.matrix(rows, model.d_model)),
      d_input(arena.matrix(rows, model.d_model)),
      d_activated(arena.matrix(rows, model.d_mlp)),
      d_hidden(arena.matrix(rows, hidden_width(model), arena.operand())),
      attention(arena, model, rows),
      norm_scales(arena.contiguous({rows})) {}

SublayerBuffers Tape::buffers(const Sublayer& sublayer) const {
  const auto of_layer = [&](const std::vector<Tensor>& matrices) {
    return matrices[matrices.size() == 1 ? 0 : sublayer.layer];
  };
  const bool attends = sublayer.kind == Sublayer::Kind::Attention;
  return {.input = stream[sublayer.input.index],
          .normalised = operands.normalised,
          .projected = of_layer(attends ? projected : hidden),
          .qkv = qkv,
          .inner = attends ? operands.z : operands.activated,
          .product = of_layer(attends ? head_sums : mlp_products),
          .before = stream[sublayer.before.index],
          .after = stream[sublayer.after.index]};
}

Tensor Tape::start_backward(const Pass& pass) const {
  zero(d_stream);
  zero(attention.d_z);  // the last layer fills only the last tokens' rows
  return top(d_stream, pass.last_rows());
}

void walk_backward(Context& context, const Tape& tape, const Pass& pass, int lowest,
                   const BackwardSteps& steps) {
  // The sublayer whose d_input has yet to be added to d_stream. In a parallel block the MLP waits until
  // attention has read d_stream, since the MLP does not read attention's output.
  std::optional<Sublayer> waiting;
  const auto join_at = [&](Depth depth) {
    if (!waiting || waiting->input != depth) return;
    const int rows_read =
        waiting->kind == Sublayer::Kind::Attention ? pass.rows() : pass.outputs(context.model(), *waiting);
    context.add(rows_of(tape.d_stream), rows_of(tape.d_input), top(tape.d_stream, rows_read));
    waiting.reset();
  };
  for (const Sublayer& sublayer :
       sublayers(context.model()) | std::views::drop(lowest) | std::views::reverse) {
    join_at(sublayer.after);
    steps.through_output(sublayer);
    join_at(sublayer.before);
    steps.through_input(sublayer);
    waiting = sublayer;
  }
}

void sum_gradients(Context& context, Readout& readout, const GradientWork& work) {
  const GradientPlan& plan = work.plan;
  for (const Tensor& sum : work.sums.linear) zero(sum);
  for (const Tensor& sum : work.sums.mlp) zero(sum);
  for (const Tensor& sum : work.sums.neurons) zero(sum);
  zero(work.sums.logits);
  if (plan.recovers_first_step) {
    GradientPass pass(context, work, plan.for_recovered_step(), work.tapes.recovered, /*first_step=*/0);
    pass.recover();
    pass.backward(readout);
  }
  for (int step = plan.recovers_first_step ? 1 : 0; step < plan.steps; step += plan.steps_at_once) {
    GradientPass pass(context, work, plan, work.tapes.computed, step);
    pass.forward();
    pass.backward(readout);
  }
}

}  // namespace circuitsweep::engine
