// The dense check's circuits and masked runs.

#include "support/dense.h"

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <ranges>

#include "base/partners.h"
#include "support/dense_fills.h"

namespace circuitsweep::testing {
namespace dense {
namespace {

// Whether a source's output belongs to the circuit, at each token of the running prompt.
std::vector<bool> presence(const Circuit& circuit, int source, const Prompts& prompts, Side side) {
  const auto names = circuit.positions().find(source);
  const bool everywhere = names == circuit.positions().end();
  std::vector<bool> present(prompts.tokens(side).size(), everywhere);
  if (everywhere) return present;
  for (const std::string& name : names->second) {
    const Span span = named_span(*prompts.pair, name, side).value();
    for (int token = span.first; token < span.end(); ++token) present.at(token) = true;
  }
  return present;
}

// [sources, destinations, tokens]: 1 where an edge counts as the circuit's.
Tensor edge_membership(const Circuit& circuit, Intervention intervention, const Prompts& prompts, Side side) {
  const Graph& graph = circuit.graph();
  const bool whole_nodes = circuit.level() == Level::Node && intervention.fixes_circuit;
  Tensor in_circuit =
      at::zeros({graph.sources(), graph.destinations(), std::ssize(prompts.tokens(side))}, at::kDouble);
  auto entries = in_circuit.accessor<double, 3>();
  for (int source = 0; source < graph.sources(); ++source) {
    const std::vector<bool> present = presence(circuit, source, prompts, side);
    for (int destination = 0; destination < graph.destinations(); ++destination) {
      const bool member = whole_nodes ? source != Graph::kInput && circuit.nodes()[source]
                                      : circuit.edges()[graph.entry(source, destination)];
      for (int token = 0; token < std::ssize(present); ++token)
        entries[source][destination][token] = member && present[token] ? 1 : 0;
    }
  }
  return in_circuit;
}

// `live` has a weight for each neuron at neuron level, and is otherwise Edits::mask.
Tensor masked_logits(const Transformer& net, const Tensor& embedding, Level level, const Tensor& live,
                     const Run& fixed) {
  if (level != Level::Neuron) {
    const Tensor mask = live.view({net.graph.sources(), net.graph.destinations(), -1});
    return net.run(embedding, {.mask = mask, .values = fixed.outputs}).logits;
  }
  return net.run_hooked(embedding, [&](Site site, int layer, const Tensor& value) {
    if (site != Site::Neurons) return value;
    return fixed.neurons[layer].lerp(value, live.view({net.model.layers, -1})[layer]);
  });
}

}  // namespace
}  // namespace dense

DenseModel::DenseModel(const std::filesystem::path& folder)
    : state_(std::make_shared<const State>(State{dense::Transformer(Checkpoint(folder))})) {}

const Architecture& DenseModel::architecture() const { return state_->net.model; }

std::vector<double> DenseModel::logits(std::span<const Token> prompt) const {
  const dense::OneThread one_thread;
  return dense::to_vector(state_->net.real_run({std::from_range, prompt}).logits[-1]);
}

DenseValues DenseModel::clean_metrics(std::span<const Pair> pairs, std::span<const Metric> metrics) const {
  return unpatched_metrics(pairs, metrics, Side::Clean);
}

DenseValues DenseModel::corrupted_metrics(std::span<const Pair> pairs,
                                          std::span<const Metric> metrics) const {
  return unpatched_metrics(pairs, metrics, Side::Corrupted);
}

DenseValues DenseModel::unpatched_metrics(std::span<const Pair> pairs, std::span<const Metric> metrics,
                                          Side side) const {
  using namespace dense;
  const OneThread one_thread;
  const Transformer& net = state_->net;
  const auto run = [&](const Prompts& prompts) {
    return std::vector{net.real_run(prompts.tokens(side)).logits};
  };
  return tabulate(net, pairs, metrics, 1, run).front();
}

std::vector<DenseValues> DenseModel::evaluate(std::span<const Pair> pairs, std::span<const Circuit> circuits,
                                              Intervention intervention, std::span<const Metric> metrics,
                                              const DenseMeans& means) const {
  using namespace dense;
  const OneThread one_thread;
  const Transformer& net = state_->net;
  const FixedValues fixed(net, intervention.fill, pairs, means);
  const Side side = fixed.running_side();
  return tabulate(net, pairs, metrics, circuits.size(), [&](const Prompts& prompts) {
    const Tensor embedding = net.embed(prompts.tokens(side));
    const Run values = fixed.of(prompts);
    std::vector<Tensor> logits;
    for (const Circuit& circuit : circuits) {
      const Tensor members =
          circuit.level() == Level::Neuron
              ? at::tensor(std::vector<double>(std::from_range, circuit.neurons()), at::kDouble)
              : edge_membership(circuit, intervention, prompts, side);
      const Tensor live = intervention.fixes_circuit ? members.neg().add(1) : members;
      logits.push_back(masked_logits(net, embedding, circuit.level(), live, values));
    }
    return logits;
  });
}

DenseMaskedRun DenseModel::run_masked(std::span<const Pair> pairs, std::span<const double> mask,
                                      Metric metric, Level level) const {
  using namespace dense;
  const OneThread one_thread;
  const Transformer& net = state_->net;
  const FixedValues corrupted(net, Fill::Corrupted, pairs, {});
  DenseMaskedRun run;
  for (const Pair& pair : pairs) {
    const Tensor live =
        at::tensor(at::ArrayRef<double>(mask.data(), mask.size()), at::kDouble).requires_grad_();
    double& total = run.values.emplace_back();
    for (const Term& term : terms_of(metric, pair)) {
      const std::vector<Token> prompt = term.prompts.tokens(Side::Clean);
      const Tensor logits = masked_logits(net, net.embed(prompt), level, live, corrupted.of(term.prompts));
      const Tensor value = term.value(logits, net.real_run(prompt).logits);
      value.backward();
      total += value.item<double>();
    }
    run.gradients.push_back(to_vector(live.grad()));
  }
  return run;
}

}  // namespace circuitsweep::testing
