#include "engine/masked_neurons.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "circuitsweep/error.h"
#include "engine/answer_runs.h"
#include "engine/masked_run.h"
#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// A mask's neurons by layer, and where their gradients lie.
struct NeuronLayout {
  NeuronLayout(const Architecture& model, const NeuronMask& mask) : lists(model.layers) {
    if (mask.weights.size() != mask.neurons.size() ||
        std::ranges::adjacent_find(mask.neurons, std::greater_equal()) != mask.neurons.end() ||
        (!mask.neurons.empty() && mask.neurons.back() >= Graph::of(model).neurons()))
      throw InputError("a mask must list neurons of the model in ascending order, each with one weight");
    for (const auto [neuron, weight] : std::views::zip(mask.neurons, mask.weights)) {
      lists[neuron / model.d_mlp].neurons.push_back(static_cast<std::int32_t>(neuron % model.d_mlp));
      lists[neuron / model.d_mlp].weights.push_back(weight);
    }
    for (const NeuronList& list : lists) {
      columns.append_range(std::views::iota(starts.back(), starts.back() + std::ssize(list.neurons)));
      starts.push_back(starts.back() + list.width(model));
    }
  }

  NeuronLists lists;
  std::vector<std::int64_t> starts{0};  // [layers + 1]: the first column of each layer
  std::vector<std::int64_t> columns;    // by listed neuron
};

class MaskedNeuronPass {
 public:
  MaskedNeuronPass(Context& context, const ReferenceRuns& reference, const TokenBatch& batch,
                   const NeuronLayout& layout)
      : context_(context),
        model_(context.model()),
        batch_(batch),
        layout_(layout),
        pass_{.tokens = batch.tokens, .base_qkv = batch.base.run.qkv},
        memory_(context.workspace.lay_out<WithPartMemory<MaskedNeuronBuffers>>(model_, pass_.rows())),
        tape_(memory_.buffers.tape),
        gradients_(left(memory_.buffers.gradients, std::max<std::int64_t>(layout.starts.back(), 1))),
        mlps_(context, reference, batch, {.fill = Fill::Corrupted}, memory_.buffers.neurons, memory_.part) {}

  // Gives the final streams, [last tokens, d_model]. No neuron comes before the first MLP, so it starts
  // there.
  Tensor forward() {
    const Sublayer first = Sublayer::mlp(model_, 0);
    for (const Depth depth : {Depth::embedding(), first.before})
      context_.copy(batch_.changed.stream(depth), tape_.stream[depth.index]);
    zero(gradients_);  // the last layer fills only the last tokens' rows
    for (const Sublayer& sublayer : sublayers(model_) | std::views::drop(first.index())) {
      const int rows = pass_.outputs(model_, sublayer);
      if (sublayer.kind == Sublayer::Kind::Attention) {
        run_sublayer(context_, sublayer, pass_, tape_.buffers(sublayer), rows);
      } else {
        mlps_.forward(sublayer, layout_.lists[sublayer.layer], tape_.buffers(sublayer), rows,
                      gradients_of(sublayer));
      }
    }
    return top(tape_.stream.back(), pass_.last_rows());
  }

  // Gives the place where the gradient at the final streams must be before backward().
  Tensor start_backward() const { return tape_.start_backward(pass_); }

  // Gives each row's gradient at the mask.
  Tensor backward() {
    const auto through_output = [&](const Sublayer& sublayer) {
      if (sublayer.kind == Sublayer::Kind::Mlp) {
        through_mlp_output(sublayer);
      } else {
        add_output_backward(context_, sublayer, tape_.buffers(sublayer), tape_.d_stream,
                            top(tape_.attention.d_z, pass_.outputs(model_, sublayer)));
      }
    };
    const auto through_input = [&](const Sublayer& sublayer) {
      if (sublayer.kind == Sublayer::Kind::Mlp) {
        through_mlp_input(sublayer);
      } else {
        const SublayerBuffers buffers = tape_.buffers(sublayer);
        attend_backward(context_, sublayer, pass_, buffers, tape_.attention,
                        rows_of(memory_.buffers.radial_weights));
        project_input_backward(context_, sublayer, buffers, tape_.attention.d_projected, tape_.d_input);
      }
    };
    walk_backward(context_, tape_, pass_, Sublayer::mlp(model_, 0).index(),
                  {.through_output = through_output, .through_input = through_input});
    return gradients_;
  }

 private:
  Tensor gradients_of(const Sublayer& mlp) const {
    return top(gradients_, pass_.outputs(model_, mlp))
        .slice(1, layout_.starts[mlp.layer], layout_.starts[mlp.layer + 1]);
  }

  // Finishes the layer's gradients, and leaves the gradient at the listed neurons' own values in d_activated.
  void through_mlp_output(const Sublayer& mlp) {
    part_.reset();
    if (layout_.lists[mlp.layer].neurons.empty()) return;
    const MlpPart& part = part_.emplace(memory_.part.gather(context_, mlp, layout_.lists[mlp.layer]));
    const Tensor gradients = gradients_of(mlp);
    const Tensor d_neurons = left(top(tape_.d_activated, gradients.size(0)), part.width());
    add_output_backward(context_, mlp, part.narrow(tape_.buffers(mlp)), tape_.d_stream, d_neurons);
    multiply_elements(context_, rows_of(gradients), rows_of(d_neurons), gradients);
    multiply_elements(context_, rows_of(d_neurons), every_row(part.list_weights.data()), d_neurons);
  }

  void through_mlp_input(const Sublayer& mlp) {
    if (!part_) {
      zero(tape_.d_input);
      return;
    }
    const SublayerBuffers buffers = part_->narrow(tape_.buffers(mlp));
    const Tensor hidden = top(buffers.projected, pass_.outputs(model_, mlp));
    const Tensor d_hidden = left(top(tape_.d_hidden, hidden.size(0)), hidden.size(1));
    activate(context_, part_->weights, hidden, d_hidden, tape_.d_activated);
    project_input_backward(context_, mlp, buffers, d_hidden, tape_.d_input);
  }

  Context& context_;
  const Architecture& model_;
  const TokenBatch& batch_;
  const NeuronLayout& layout_;
  Pass pass_;
  WithPartMemory<MaskedNeuronBuffers> memory_;
  const Tape& tape_;
  Tensor gradients_;
  NeuronMlps mlps_;
  std::optional<MlpPart> part_;  // of the MLP that the backward pass is in, if it has listed neurons
};

}  // namespace

MaskedRun run_masked_neurons(Context& context, const ReferenceRuns& reference, const NeuronMask& mask,
                             Metric metric) {
  require_gradient(metric);
  const NeuronLayout layout(context.model(), mask);
  const BatchOptions options{.fixed = {.fill = Fill::Corrupted}, .sharing = Sharing::WithinBranches};
  MaskedRun run;
  for (const ReferenceRuns& part : runs_for(context, reference, {&metric, 1})) {
    MaskedResults results(context, part, metric, layout.columns);
    for (const Range targets :
         split_evenly(rows_by_target(part, options),
                      rows_in_pass<MaskedNeuronBuffers>(context.model(), context.tuning))) {
      const TokenBatch batch = TokenBatch::of(context, part, targets, options);
      MaskedNeuronPass pass(context, part, batch, layout);
      const Tensor final = pass.forward();
      const Tensor values = results.measure(batch, final, pass.start_backward());
      results.add(batch, values, pass.backward());
    }
    std::move(results).append_to(run);
  }
  return run;
}

}  // namespace circuitsweep::engine
