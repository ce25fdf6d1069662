#include "engine/gradients.h"

namespace circuitsweep::engine {
namespace {

// One forward and backward pass over plan.steps_at_once points, from `first_step` on.
class GradientPass {
 public:
  GradientPass(Context& context, const Part& part, const Path& path, const GradientPlan& plan,
               const Tape& tape, const DestinationGradients& sums, int first_step)
      : context_(context),
        model_(context.model()),
        part_(part),
        path_(path),
        plan_(plan),
        tape_(tape),
        sums_(sums),
        first_step_(first_step),
        pass_{part.tokens, plan.steps_at_once, part.fixed.qkv} {
    std::vector<std::int32_t> rows(pass_.rows());
    for (int row = 0; row < pass_.rows(); ++row)
      rows[row] = row / pass_.copies * plan.steps + first_step + row % pass_.copies;
    step_rows_ = context.table(rows);
  }

  // In place of forward(), where the one point is the clean or the fixed run.
  void recover() {
    const bool clean = path_.shares[first_step_] == 1;
    const Activations& run = clean ? part_.own : part_.fixed;
    const std::int32_t* index = (clean ? part_.own_index : part_.fixed_index).data();
    for (int depth = 0; depth <= 2 * model_.layers; ++depth) {
      context_.run(
          kernels::Blend{model_.d_model, operand(tape_.stream[depth]), rows(run.stream[depth], index)},
          {pass_.rows()});
    }
    for (int layer = 0; layer < model_.layers; ++layer) {
      context_.run(kernels::UnprepareHeads{context_.head_stage(layer, part_.tokens, 1),
                                           rows(run.qkv[layer], index), rows(tape_.projected[layer])},
                   {pass_.rows(), context_.head_layout().columns()});
    }
  }

  void forward() {
    // The first whose attention may change, or whose heads the path is for.
    const int layer = path_.sublayer / 2;
    const bool heads = path_.sublayer % 2 == 1;
    const Tensor stream = part_.own.stream[2 * layer];
    if (path_.sublayer == 0) {
      interpolate(stream, part_.fixed.stream[0], tape_.stream[0]);
    } else if (heads) {
      interpolate(stream, {}, tape_.stream[2 * layer]);
      interpolate(part_.own.z[layer], part_.fixed.z[layer], tape_.operands.z);
      finish_layer(context_, layer, tape_.layer(layer), tape_.operands, outputs(layer));
    } else {
      const Tensor difference = top(tape_.d_branch, part_.tokens.rows);
      context_.run(part_.mlp_difference(layer - 1, difference), {part_.tokens.rows});
      each_point(tape_.stream[2 * layer], [&](kernels::Operand out, float clean) {
        return kernels::Blend{model_.d_model, out, part_.own_rows(stream), rows(difference), 1, clean - 1};
      });
    }
    for (int next = heads ? layer + 1 : layer; next < model_.layers; ++next) {
      run_layer(context_, next, pass_, tape_.layer(next), tape_.operands, outputs(next));
    }
  }

  void backward(Readout& readout) {
    const int ends = outputs(model_.layers - 1);
    std::vector<std::int32_t> pairs(ends);
    for (int row = 0; row < ends; ++row) {
      pairs[row] = static_cast<std::int32_t>(part_.range.first) + part_.packing.owners[row / pass_.copies];
    }
    tape_.d_stream.zero_();
    tape_.d_z.zero_();  // the last layer fills only the last tokens' rows
    readout.measure(top(tape_.stream.back(), ends), context_.table(pairs), top(tape_.d_stream, ends));
    sum_steps(tape_.d_stream, sums_.logits, ends);

    for (int layer = model_.layers - 1; 2 * layer + 1 >= path_.sublayer; --layer) {
      through_mlp(layer);
      if (2 * layer + 1 == path_.sublayer) break;
      if (!model_.parallel_block) add_branch(outputs(layer));
      through_output(context_.attention_output(layer), tape_.head_sums[layer],
                     context_.weights().layers[layer].output, top(tape_.d_z, outputs(layer)));
      if (model_.parallel_block) add_branch(outputs(layer));
      through_heads(layer);
      if (2 * layer > path_.sublayer) through_projections(layer);
    }
  }

 private:
  // Only the last tokens reach the logits from the last layer.
  int outputs(int layer) const {
    return layer + 1 < model_.layers ? pass_.rows() : part_.tokens.last_rows * pass_.copies;
  }

  template <class Make>
  void each_point(const Tensor& out, Make make) {
    for (int copy = 0; copy < pass_.copies; ++copy) {
      context_.run(make(operand(every(out, copy, pass_.copies)), path_.shares[first_step_ + copy]),
                   {part_.tokens.rows});
    }
  }

  // Without `fixed`, every point is the clean one.
  void interpolate(const Tensor& own, const Tensor& fixed, const Tensor& out) {
    each_point(out, [&](kernels::Operand to, float clean) {
      return kernels::Blend{static_cast<int>(own.size(1)), to,
                            part_.own_rows(own),           part_.fixed_rows(fixed),
                            fixed.defined() ? clean : 1,   1 - clean};
    });
  }

  // This pass's rows of a [rows · steps, width] matrix.
  kernels::Rows own_steps(const Tensor& matrix) const { return rows(matrix, step_rows_.data()); }

  void sum_steps(const Tensor& gradient, const Tensor& total, int count, const float* weights = nullptr) {
    context_.run(kernels::SumSteps{static_cast<int>(total.size(1)), pass_.copies, rows(gradient), rows(total),
                                   weights},
                 {count / pass_.copies});
  }

  void add_branch(int count) {
    context_.run(
        kernels::Blend{model_.d_model, operand(tape_.d_stream), rows(tape_.d_stream), rows(tape_.d_branch)},
        {count});
  }

  // From d_stream to the gradient at the input of a sublayer's last matrix.
  void through_output(const kernels::OutputStage& stage, const Tensor& product, const Tensor& matrix,
                      const Tensor& out) {
    const Tensor gradient = top(tape_.operands.normalised, out.size(0));
    if (stage.post_norm != nullptr) {
      context_.run(kernels::NormBackward{stage.norm, rows(product), rows(tape_.d_stream), operand(gradient),
                                         stage.post_norm},
                   {out.size(0)});
    } else {
      context_.run(kernels::Blend{model_.d_model, operand(gradient), rows(tape_.d_stream)}, {out.size(0)});
    }
    context_.multiply(gradient, matrix.t(), out);
  }

  // From the gradient after a sublayer's first matrix to d_branch.
  void through_input(const Tensor& gradient, const Tensor& matrix, const Tensor& stream) {
    const Tensor branch = top(tape_.d_branch, gradient.size(0));
    context_.multiply(gradient, matrix.t(), branch);
    context_.run(kernels::NormBackward{context_.norm(), rows(stream), rows(branch), operand(branch)},
                 {branch.size(0)});
  }

  void through_mlp(int layer) {
    const LayerWeights& weights = context_.weights().layers[layer];
    const int count = outputs(layer);
    const Tensor hidden = top(tape_.hidden[layer], count);
    if (!plan_.keep_hidden)
      project_mlp(context_, layer, tape_.layer(layer), tape_.operands.normalised, hidden);
    through_output(context_.mlp_output(layer), tape_.mlp_products[layer], weights.mlp_out,
                   top(tape_.d_activated, count));
    kernels::Activate activation = context_.activation(layer, hidden, tape_.d_hidden);
    activation.gradient = rows(tape_.d_activated);
    context_.run(activation, {count});
    through_input(top(tape_.d_hidden, count), weights.mlp_in, tape_.stream[mlp_stream(model_, layer)]);
    sum_steps(tape_.d_branch, sums_.mlp[layer], count);
  }

  // From d_z to d_projected, keeping each query head's own share.
  void through_heads(int layer) {
    prepare_heads(context_, layer, pass_, tape_.layer(layer));
    kernels::AttendBackward attention{
        .shape = context_.attention(layer, part_.tokens, pass_.copies, pass_.fixed_qkv[layer]),
        .qkv = rows(tape_.qkv),
        .dz = rows(tape_.d_z),
        .statistics = rows(tape_.statistics),
        .gradient = rows(tape_.d_destinations)};
    for (const bool keys : {false, true}) {
      attention.keys = keys;
      context_.run(attention,
                   {pass_.rows(), model_.heads, kernels::AttendBackward::scratch(part_.tokens.longest)});
    }
    context_.run(
        kernels::PrepareHeadsBackward{context_.head_stage(layer, part_.tokens, pass_.copies),
                                      rows(tape_.projected[layer]), rows(tape_.d_destinations),
                                      own_steps(sums_.radial_weights[layer]), operand(tape_.d_projected)},
        {pass_.rows(), context_.head_layout().columns(), model_.d_head});
    context_.run(kernels::NormTerms{context_.norm(), rows(tape_.stream[2 * layer]),
                                    own_steps(sums_.radial[layer]), floats(tape_.norm_scales)},
                 {pass_.rows()});
    sum_steps(tape_.d_destinations, sums_.linear[layer], pass_.rows(), floats(tape_.norm_scales));
  }

  void through_projections(int layer) {
    through_input(tape_.d_projected, context_.weights().layers[layer].qkv, tape_.stream[2 * layer]);
    add_branch(pass_.rows());
  }

  Context& context_;
  const Architecture& model_;
  const Part& part_;
  const Path& path_;
  GradientPlan plan_;
  const Tape& tape_;
  const DestinationGradients& sums_;
  int first_step_;
  Pass pass_;
  RowTable step_rows_;
};

}  // namespace

DestinationGradients::DestinationGradients(Arena& arena, const Architecture& model, const GradientPlan& plan)
    : linear(arena.by_layer(model.layers, true, plan.rows, 3 * z_width(model))),
      radial(arena.by_layer(model.layers, true, plan.rows * plan.steps, model.d_model)),
      radial_weights(arena.by_layer(model.layers, true, plan.rows * plan.steps, 3 * model.heads)),
      mlp(arena.by_layer(model.layers, true, plan.rows, model.d_model)),
      logits(arena.matrix(plan.rows, model.d_model)) {}

Tape::Tape(Arena& arena, const Architecture& model, const GradientPlan& plan)
    : operands(arena, model, plan.rows * plan.steps_at_once) {
  const std::int64_t rows = plan.rows * plan.steps_at_once;
  stream = arena.by_layer(2 * model.layers + 1, true, rows, model.d_model);
  projected = arena.by_layer(model.layers, true, rows, qkv_width(model));
  head_sums = arena.by_layer(model.layers, model.post_norms, rows, model.d_model);
  hidden = arena.by_layer(model.layers, plan.keep_hidden, rows, hidden_width(model));
  mlp_products = arena.by_layer(model.layers, model.post_norms, rows, model.d_model);
  qkv = arena.matrix(rows, qkv_width(model));
  d_stream = arena.matrix(rows, model.d_model);
  d_branch = arena.matrix(rows, model.d_model);
  d_activated = arena.matrix(rows, model.d_mlp);
  d_hidden = arena.matrix(rows, hidden_width(model), arena.operand());
  d_z = arena.matrix(rows, z_width(model));
  d_destinations = arena.matrix(rows, 3 * z_width(model));
  d_projected = arena.matrix(rows, qkv_width(model), arena.operand());
  statistics = arena.matrix(rows, model.heads * kernels::AttendBackward::kStatistics);
  norm_scales = arena.contiguous({rows});
}

LayerBuffers Tape::layer(int index) const {
  return {.before = stream[2 * index],
          .middle = stream[2 * index + 1],
          .after = stream[2 * index + 2],
          .projected = projected[index],
          .qkv = qkv,
          .head_sum = head_sums[index],
          .hidden = hidden[index],
          .mlp_product = mlp_products[index]};
}

Tapes::Tapes(Arena& arena, const Architecture& model, const GradientPlan& plan)
    : start(arena.mark()),
      computed(arena, model, plan),
      known(arena.rewind(start), model, plan.for_known_run()) {}

void sum_gradients(Context& context, const Part& part, Readout& readout, const Path& path,
                   const GradientPlan& plan, const Tapes& tapes, const DestinationGradients& sums) {
  for (const Tensor& sum : sums.linear) sum.zero_();
  for (const Tensor& sum : sums.mlp) sum.zero_();
  sums.logits.zero_();
  if (plan.starts_at_run) {
    GradientPass pass(context, part, path, plan.for_known_run(), tapes.known, sums, 0);
    pass.recover();
    pass.backward(readout);
  }
  for (int step = plan.starts_at_run ? 1 : 0; step < plan.steps; step += plan.steps_at_once) {
    GradientPass pass(context, part, path, plan, tapes.computed, sums, step);
    pass.forward();
    pass.backward(readout);
  }
}

}  // namespace circuitsweep::engine
