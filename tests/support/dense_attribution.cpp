// The dense check's gradient methods.

#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include "support/dense_fills.h"

namespace circuitsweep::testing {
namespace dense {
namespace {

// One term of one pair's metric, with the two runs between which its paths lie.
struct Example {
  const Term& term;
  const Run& clean;
  Run fixed;
};

// The gradient of the task's objective at `probes`, averaged over a path. `run_at` gives the logits at a
// distance from the clean run, which is 1 at the path's start.
Tensor mean_gradient(const Example& example, const DenseAttribution& attribution, const Tensor& probes,
                     const std::function<Tensor(double distance)>& run_at) {
  const int steps = std::max(attribution.steps, 1);
  for (int k = 0; k < steps; ++k) {
    const double distance = attribution.steps == 0 ? 0 : 1 - static_cast<double>(k) / steps;
    example.term.value(run_at(distance), example.clean.logits).backward();
  }
  return probes.grad().mul(traits(attribution.metric).sign / steps);
}

// Passes each head's difference through its post-attention norm's derivative. The gradient at the heads is
// linear in the gradient at the output, so differentiating it by the latter applies that derivative forwards.
void pass_through_post_norms(const Transformer& net, const Run& clean, const Tensor& differences) {
  for (int layer = 0; layer < net.model.layers; ++layer) {
    for (int head = 0; head < net.model.heads; ++head) {
      const Tensor difference = differences[net.graph.head(layer, head)];
      const Tensor heads = net.heads_of(layer, clean.outputs).clone().requires_grad_();
      const Tensor d_output = at::zeros(difference.sizes(), at::kDouble).requires_grad_();
      const Tensor d_heads = torch::autograd::grad({net.attention_output(layer, heads)}, {heads}, {d_output},
                                                   /*retain_graph=*/true, /*create_graph=*/true)[0];
      difference.copy_(torch::autograd::grad({d_heads[head]}, {d_output}, {difference})[0]);
    }
  }
}

Tensor edge_scores(const Transformer& net, const Example& example, const DenseAttribution& attribution) {
  const Graph& graph = net.graph;
  const Tensor embedding = example.clean.outputs[Graph::kInput];
  const Tensor to_fixed = example.fixed.outputs.sub(example.clean.outputs);
  const Tensor differences = to_fixed.neg();
  if (net.model.post_norms) pass_through_post_norms(net, example.clean, differences);

  const Tensor scores = at::zeros({graph.sources(), graph.destinations()}, at::kDouble);
  for (int first = 0; first < graph.sources();) {
    const int moved = first % (graph.heads + 1) == 1 ? graph.heads : 1;  // a sublayer's sources
    const int scored = attribution.over_activations ? moved : graph.sources();
    const Tensor start = at::zeros(differences.sizes(), at::kDouble);
    start.narrow(0, first, moved).copy_(to_fixed.narrow(0, first, moved));
    const Tensor probes =
        at::zeros({graph.destinations(), embedding.size(0), embedding.size(1)}, at::kDouble).requires_grad_();
    const Tensor gradients = mean_gradient(example, attribution, probes, [&](double distance) {
      return net.run(embedding, {.probes = probes, .shifts = start.mul(distance)}).logits;
    });
    scores.narrow(0, first, scored)
        .copy_(differences.narrow(0, first, scored).flatten(1).mm(gradients.flatten(1).t()));
    first += scored;
  }
  for (int destination = 0; destination < graph.destinations(); ++destination)
    scores.select(1, destination).slice(0, graph.reach(destination)).zero_();
  return scores;
}

Tensor neuron_scores(const Transformer& net, const Example& example, const DenseAttribution& attribution) {
  const Tensor differences = example.clean.neurons.sub(example.fixed.neurons);
  const Tensor embedding = example.clean.outputs[Graph::kInput];
  // The path moves one MLP's neurons or, without one, the token embeddings.
  const auto scores_along = [&](std::optional<int> moved) {
    const Tensor probes = at::zeros(differences.sizes(), at::kDouble).requires_grad_();
    const Tensor gradients = mean_gradient(example, attribution, probes, [&](double distance) {
      const Tensor input = moved ? embedding : embedding.lerp(example.fixed.outputs[Graph::kInput], distance);
      return net.run_hooked(input, [&](Site site, int layer, const Tensor& value) {
        if (site != Site::Neurons) return value;
        return value.sub(differences[layer], layer == moved ? distance : 0).add(probes[layer]);
      });
    });
    return differences.mul(gradients).sum(1);
  };
  if (!attribution.over_activations) return scores_along(std::nullopt);
  const Tensor scores = at::zeros({net.model.layers, net.model.d_mlp}, at::kDouble);
  for (int layer = 0; layer < net.model.layers; ++layer) scores[layer].copy_(scores_along(layer)[layer]);
  return scores;
}

}  // namespace
}  // namespace dense

std::vector<double> DenseModel::attribute(std::span<const Pair> pairs, const DenseAttribution& attribution,
                                          const DenseMeans& means) const {
  using namespace dense;
  const OneThread one_thread;
  const Transformer& net = state_->net;
  Transformer with_rules = net;
  with_rules.rules = attribution.rules;
  const FixedValues fixed(net, attribution.against, pairs, means);
  const auto scores_of = attribution.level == Level::Neuron ? neuron_scores : edge_scores;
  Tensor total = at::zeros({}, at::kDouble);
  for (const Pair& pair : pairs) {
    for (const Term& term : terms_of(attribution.metric, pair)) {
      const Example example{.term = term,
                            .clean = net.real_run(term.prompts.tokens(Side::Clean)),
                            .fixed = fixed.of(term.prompts)};
      total = total.add(scores_of(with_rules, example, attribution));
    }
  }
  return to_vector(total.div(std::ssize(pairs)));
}

}  // namespace circuitsweep::testing
