#include "engine/neuron_evaluation.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// A listed neuron costs half as much again as one in a whole MLP, since its fixed value is computed too. Past
// this fraction of live neurons, it is cheaper to run the whole MLP and to list the fixed ones.
constexpr double kMostlyLive = 5.0 / 6;

// Writes one circuit's final streams for a batch to `out`.
void run_circuit(Context& context, const TokenBatch& batch, const NeuronLists& lists,
                 const NeuronPassBuffers& buffers, NeuronMlps& mlps, const Tensor& out) {
  const Architecture& model = context.model();
  const PlainBuffers& plain = buffers.plain;
  const RunView& unpatched = batch.changed;
  // The unpatched run holds all that comes before the first MLP with a fixed neuron.
  const auto layer =
      static_cast<int>(std::ranges::find_if_not(lists, &NeuronList::is_unpatched) - lists.begin());
  if (layer == model.layers) {
    gather_final(context, unpatched.run, unpatched.prompts, out);
    return;
  }
  const Sublayer first = Sublayer::mlp(model, layer);
  context.copy(unpatched.stream(first.before), plain.stream(first.before));
  if (first.input != first.before) context.copy(unpatched.stream(first.input), plain.stream(first.input));

  const Pass pass{.tokens = batch.tokens, .base_qkv = batch.base.run.qkv};
  for (const Sublayer& sublayer : sublayers(model) | std::views::drop(first.index())) {
    const int rows = pass.outputs(model, sublayer);
    if (sublayer.kind == Sublayer::Kind::Attention) {
      run_sublayer(context, sublayer, pass, plain.of(sublayer), rows);
    } else {
      mlps.forward(sublayer, lists[sublayer.layer], plain.of(sublayer), rows, buffers.neurons.scratch.live);
    }
  }
  context.copy(rows_of(plain.stream(Depth::last(model)), context.table(batch.packing.end_rows).data()), out);
}

}  // namespace

NeuronLists list_neurons(const Architecture& model, const Circuit& circuit, Intervention intervention) {
  const Graph graph = Graph::of(model);
  if (circuit.graph() != graph || circuit.neurons().size() != graph.neurons())
    throw std::invalid_argument("the circuit is for another model");
  NeuronLists lists;
  for (const auto held : circuit.neurons() | std::views::chunk(model.d_mlp)) {
    const auto live = static_cast<double>(std::ranges::count(held, !intervention.fixes_circuit));
    NeuronList& list = lists.emplace_back(NeuronList{.others_live = live > kMostlyLive * model.d_mlp});
    for (std::int32_t neuron = 0; neuron < model.d_mlp; ++neuron) {
      const bool is_live = held[neuron] != intervention.fixes_circuit;
      if (is_live != list.others_live) list.neurons.push_back(neuron);
    }
    list.weights.assign(list.neurons.size(), list.others_live ? -1 : 1);
  }
  return lists;
}

NeuronLists list_knockout(const Architecture& model, std::size_t neuron) {
  NeuronLists lists(model.layers, {.others_live = true});
  lists[neuron / model.d_mlp] = {
      .neurons = {static_cast<std::int32_t>(neuron % model.d_mlp)}, .weights = {-1}, .others_live = true};
  return lists;
}

Tensor neuron_streams(Context& context, const ReferenceRuns& reference, std::span<const NeuronLists> circuits,
                      const FixedRun& fixed) {
  const Architecture& model = context.model();
  const BatchOptions options{.fixed = fixed.unshifted(), .sharing = Sharing::CommonStarts};
  Tensor finals = context.blank({std::ssize(circuits), std::ssize(reference.targets), model.d_model});
  for (const Range targets : split_evenly(rows_by_target(reference, options),
                                          rows_in_pass<NeuronPassBuffers>(model, context.tuning))) {
    const TokenBatch batch = TokenBatch::of(context, reference, targets, options);
    const auto memory =
        context.workspace.lay_out<WithPartMemory<NeuronPassBuffers>>(model, batch.tokens.rows);
    NeuronMlps mlps(context, reference, batch, fixed, memory.buffers.neurons, memory.part);
    for (const auto [index, lists] : std::views::enumerate(circuits)) {
      run_circuit(
          context, batch, lists, memory.buffers, mlps,
          finals[index].narrow(0, static_cast<std::int64_t>(targets.first), std::ssize(batch.targets)));
    }
  }
  return finals;
}

}  // namespace circuitsweep::engine
