#include "support/dense.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>
#include <map>
#include <numbers>
#include <string>
#include <utility>

#include "circuitsweep/checkpoint.h"

namespace circuitsweep::testing {
namespace {

using at::Tensor;
using enum Parameter;

Tensor indices(std::span<const Token> tokens) {
  return at::tensor(at::ArrayRef<Token>(tokens.data(), tokens.size())).to(at::kLong);
}

std::vector<double> to_vector(const Tensor& tensor) {
  const Tensor flat = tensor.contiguous();
  return {flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel()};
}

Tensor capped(const Tensor& x, double cap) { return cap == 0 ? x : x.div(cap).tanh().mul(cap); }

// Has the value of `value`, and the derivatives of `stand_in`.
Tensor with_derivatives_of(const Tensor& stand_in, const Tensor& value) {
  return value.detach().add(stand_in.sub(stand_in.detach()));
}

Tensor with_gradient_times(double factor, const Tensor& x) { return with_derivatives_of(x.mul(factor), x); }

// On tensors this small, threads only wait for each other.
class OneThread {
 public:
  OneThread() { at::set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { at::set_num_threads(before_); }

 private:
  int before_ = at::get_num_threads();
};

// What a run does to its edges. Left undefined, nothing.
struct Edits {
  Tensor mask;    // [sources, destinations, tokens or 1]: 1 where an edge is live, 0 where it is fixed
  Tensor values;  // [sources, tokens, d_model]: what a fixed edge carries
  Tensor probes;  // [destinations, tokens, d_model]: zeros added to the inputs, to collect their gradients
  Tensor shifts;  // [sources, tokens, d_model]: added to the outputs
};

struct Run {
  Tensor outputs;  // [sources, tokens, d_model]; a head's is before any post-attention norm
  Tensor logits;   // [vocab]
};

class Transformer {
 public:
  explicit Transformer(const Checkpoint& checkpoint)
      : model(checkpoint.architecture()), graph(Graph::of(model)) {
    for (int role = 0; role <= static_cast<int>(PostMlpNorm); ++role) {
      const auto parameter = static_cast<Parameter>(role);
      for (int layer = 0; layer < (parameter < AttentionNorm ? 1 : model.layers); ++layer) {
        const Tensor weight = checkpoint.weight(parameter, layer);
        if (!weight.defined()) continue;
        const Tensor bias = checkpoint.bias(parameter, layer);
        weights_[{parameter, layer}] = weight.to(at::kDouble).contiguous();
        biases_[{parameter, layer}] = (bias.defined() ? bias : at::zeros({weight.size(0)})).to(at::kDouble);
      }
    }
  }

  Tensor embed(std::span<const Token> prompt) const {
    return weight(Embedding).index_select(0, indices(prompt)).mul(model.embedding_scale);
  }

  Run run(const Tensor& embedding, const Edits& edits = {}) const {
    const auto shifted = [&](int first, const Tensor& some) {
      return edits.shifts.defined() ? some.add(edits.shifts.narrow(0, first, some.size(0))) : some;
    };
    Tensor outputs = shifted(Graph::kInput, embedding.unsqueeze(0));
    for (int layer = 0; layer < model.layers; ++layer) {
      const auto head_inputs = [&](Port port) {
        return read(graph.head_input(layer, 0, port), model.heads, outputs, edits);
      };
      const Tensor heads = attend(layer, head_inputs(Port::Q), head_inputs(Port::K), head_inputs(Port::V));
      outputs = at::cat({outputs, shifted(graph.head(layer, 0), heads)});
      outputs = at::cat(
          {outputs, shifted(graph.mlp(layer), mlp(layer, read(graph.mlp_input(layer), 1, outputs, edits)))});
    }
    const Tensor last = read(graph.logits(), 1, outputs, edits)[0][-1];
    return {outputs, capped(linear(Unembedding, 0, norm(FinalNorm, 0, last)), model.logit_cap)};
  }

  // [sources, 1, d_model]: a head keeps the constant that it writes wherever it attends.
  Tensor zero_outputs() const {
    Tensor outputs = at::zeros({graph.sources(), 1, model.d_model}, at::kDouble);
    for (int layer = 0; layer < model.layers; ++layer) {
      const Tensor constant = project(Value, layer, bias(AttentionNorm, layer).view({1, 1, -1}));
      heads_of(layer, outputs).copy_(write(layer, constant));
    }
    return outputs;
  }

  // What a layer's attention adds to a destination that sees these heads: [heads, ...] -> [...].
  Tensor attention_output(int layer, const Tensor& heads) const {
    const Tensor sum = heads.sum(0).add(bias(Output, layer));
    return model.post_norms ? norm(PostAttentionNorm, layer, sum) : sum;
  }

  Tensor heads_of(int layer, const Tensor& outputs) const {
    return outputs.narrow(0, graph.head(layer, 0), model.heads);
  }

  Architecture model;
  Graph graph;
  DenseRules rules = DenseRules::True;

 private:
  const Tensor& weight(Parameter parameter, int layer = 0) const { return weights_.at({parameter, layer}); }
  const Tensor& bias(Parameter parameter, int layer) const { return biases_.at({parameter, layer}); }

  Tensor linear(Parameter parameter, int layer, const Tensor& x) const {
    return x.matmul(weight(parameter, layer).t()).add(bias(parameter, layer));
  }

  Tensor norm(Parameter parameter, int layer, Tensor x) const {
    if (model.norm == Norm::Layer) x = x.sub(x.mean(-1, true));
    const Tensor divisor = x.mul(x).mean(-1, true).add(model.norm_eps).sqrt();
    x = x.div(rules == DenseRules::True ? divisor : divisor.detach());
    return x.mul(weight(parameter, layer)).add(bias(parameter, layer));
  }

  // The inputs of `count` neighbouring destinations, which reach equally far: [count, tokens, d_model].
  Tensor read(int first, int count, const Tensor& outputs, const Edits& edits) const {
    const int reach = graph.reach(first);
    Tensor seen = outputs.narrow(0, 0, reach).unsqueeze(1);  // [source, destination, token, d_model]
    if (edits.mask.defined()) {
      const Tensor live = edits.mask.narrow(0, 0, reach).narrow(1, first, count).unsqueeze(-1);
      seen = edits.values.narrow(0, 0, reach).unsqueeze(1).lerp(seen, live);
    }
    Tensor sum = seen[Graph::kInput];
    if (model.learned_positions) sum = sum.add(weight(Positions).narrow(0, 0, outputs.size(1)));
    for (int layer = 0; graph.head(layer, 0) < reach; ++layer) {
      sum = sum.add(attention_output(layer, heads_of(layer, seen)));
      if (graph.mlp(layer) < reach) sum = sum.add(seen[graph.mlp(layer)]);
    }
    if (edits.probes.defined()) sum = sum.add(edits.probes.narrow(0, first, count));
    return sum.expand({count, -1, -1});
  }

  // [heads, tokens, d_model] -> [heads, tokens, d_head]. Each query head has its own copy of its key and
  // value.
  Tensor project(Parameter parameter, int layer, const Tensor& x) const {
    const auto per_head = [&](const Tensor& rows) {
      const Tensor split = rows.unflatten(0, {-1, 1, model.d_head});
      return split.expand({-1, model.heads / split.size(0), -1, -1}).flatten(0, 1).transpose(1, 2);
    };
    return x.matmul(per_head(weight(parameter, layer))).add(per_head(bias(parameter, layer).unsqueeze(1)));
  }

  Tensor write(int layer, const Tensor& z) const {
    return z.matmul(weight(Output, layer).t().unflatten(0, {model.heads, model.d_head}));
  }

  static Tensor rotate(const Tensor& x, const std::vector<double>& frequencies) {
    if (frequencies.empty()) return x;
    const auto half = std::ssize(frequencies);
    const Tensor angles = at::arange(x.size(1), at::kDouble).outer(at::tensor(frequencies, at::kDouble));
    const Tensor cos = angles.cos();
    const Tensor sin = angles.sin();
    const Tensor a = x.narrow(-1, 0, half);
    const Tensor b = x.narrow(-1, half, half);
    return at::cat({a.mul(cos).sub(b.mul(sin)), b.mul(cos).add(a.mul(sin)), x.slice(-1, 2 * half)}, -1);
  }

  Tensor attend(int layer, const Tensor& q_input, const Tensor& k_input, const Tensor& v_input) const {
    const AttentionLayer& attention = model.attention[layer];
    Tensor q = project(Query, layer, norm(AttentionNorm, layer, q_input));
    Tensor k = project(Key, layer, norm(AttentionNorm, layer, k_input));
    Tensor v = project(Value, layer, norm(AttentionNorm, layer, v_input));
    if (rules == DenseRules::Gim) {
      q = with_gradient_times(0.25, q);
      k = with_gradient_times(0.25, k);
      v = with_gradient_times(0.5, v);
    }
    if (model.qk_norm) {
      q = norm(QueryNorm, layer, q);
      k = norm(KeyNorm, layer, k);
    }
    q = rotate(q, attention.rotary_frequencies);
    k = rotate(k, attention.rotary_frequencies);
    const Tensor scores = capped(q.matmul(k.transpose(1, 2)).mul(attention.scale), model.attention_cap);

    const Tensor position = at::arange(q.size(1));
    const Tensor distance = position.unsqueeze(1).sub(position);  // [query, key]
    Tensor hidden = distance.lt(0);
    if (attention.window > 0) hidden = hidden.logical_or(distance.ge(attention.window));
    const Tensor visible = scores.masked_fill(hidden, -HUGE_VAL);
    Tensor pattern = visible.softmax(-1);
    if (rules == DenseRules::Gim) pattern = with_derivatives_of(visible.div(2).softmax(-1).mul(2), pattern);
    return write(layer, pattern.matmul(v));
  }

  // f(x) / x, for the activation f.
  Tensor secant(const Tensor& x) const {
    if (model.activation == Activation::Silu) return x.sigmoid();
    const Tensor step = model.activation == Activation::GeluErf
                            ? x.div(std::numbers::sqrt2).erf()
                            : x.add(x.pow(3).mul(0.044715)).mul(std::sqrt(2 / std::numbers::pi)).tanh();
    return step.add(1).mul(0.5);
  }

  Tensor activate(const Tensor& x) const { return x.mul(secant(rules == DenseRules::Relp ? x.detach() : x)); }

  Tensor mlp(int layer, const Tensor& input) const {
    const Tensor x = norm(MlpNorm, layer, input);
    const Tensor up = linear(Up, layer, x);
    Tensor hidden = model.gated_mlp ? activate(linear(Gate, layer, x)).mul(up) : activate(up);
    if (model.gated_mlp && rules != DenseRules::True) hidden = with_gradient_times(0.5, hidden);
    const Tensor output = linear(Down, layer, hidden);
    return model.post_norms ? norm(PostMlpNorm, layer, output) : output;
  }

  std::map<std::pair<Parameter, int>, Tensor> weights_;
  std::map<std::pair<Parameter, int>, Tensor> biases_;  // zeros where the model has none
};

// What fixed edges carry under one fill.
class FixedValues {
 public:
  FixedValues(const Transformer& net, Fill fill, std::span<const Pair> evaluated, const DenseMeans& means)
      : net_(&net), fill_(fill), align_end_(means.options.align_end) {
    if (fill != Fill::Mean && fill != Fill::MeanPositional) return;
    for (const Pair& pair : means.population.empty() ? evaluated : means.population) {
      const Tensor outputs =
          net.run(net.embed(means.options.over_corrupted ? pair.corrupted : pair.clean)).outputs;
      for (int token = 0; token < outputs.size(1); ++token)
        samples_[slot(pair, token)].push_back(outputs.select(1, token));
    }
  }

  Tensor of(const Pair& pair) const {  // [sources, tokens, d_model]
    if (fill_ == Fill::Clean) return net_->run(net_->embed(pair.clean)).outputs;
    if (fill_ == Fill::Corrupted) return net_->run(net_->embed(pair.corrupted)).outputs;
    if (fill_ == Fill::Zero) return net_->zero_outputs().expand({-1, std::ssize(pair.clean), -1});
    std::vector<Tensor> means(pair.clean.size());
    for (int token = 0; token < std::ssize(means); ++token)
      means[token] = at::stack(samples_.at(slot(pair, token))).mean(0);
    return at::stack(means, 1);
  }

 private:
  using Slot = std::pair<std::string, int>;

  Slot slot(const Pair& pair, int token) const {
    if (fill_ == Fill::Mean || (pair.has_bos && token == 0)) return {pair.group, 0};
    return {pair.group, align_end_ ? token - static_cast<int>(pair.clean.size()) : token};
  }

  const Transformer* net_;
  Fill fill_;
  bool align_end_;
  std::map<Slot, std::vector<Tensor>> samples_;  // each [sources, d_model]
};

// The mask of a circuit's run: [sources, destinations, tokens].
Tensor live_edges(const Circuit& circuit, Intervention intervention, const Pair& pair) {
  const Graph& graph = circuit.graph();
  const bool whole_nodes = circuit.level() == Level::Node && intervention.fixes_circuit;
  Tensor in_circuit = at::zeros({graph.sources(), graph.destinations(), std::ssize(pair.clean)}, at::kBool);
  auto entries = in_circuit.accessor<bool, 3>();
  for (int source = 0; source < graph.sources(); ++source) {
    std::vector<bool> present(pair.clean.size(), !circuit.positions().contains(source));
    if (circuit.positions().contains(source)) {
      for (const std::string& name : circuit.positions().at(source))
        present.at(pair.positions.at(name)) = true;
    }
    for (int destination = 0; destination < graph.destinations(); ++destination) {
      const bool member = whole_nodes ? source != Graph::kInput && circuit.nodes()[source]
                                      : circuit.edges()[graph.entry(source, destination)];
      for (int token = 0; token < std::ssize(present); ++token)
        entries[source][destination][token] = member && present[token];
    }
  }
  return (intervention.fixes_circuit ? in_circuit.logical_not() : in_circuit).to(at::kDouble);
}

Tensor measure(Metric metric, const Tensor& logits, const Tensor& clean_logits, const Pair& pair) {
  if (metric == Metric::Kl)
    return clean_logits.softmax(0).dot(clean_logits.log_softmax(0).sub(logits.log_softmax(0)));
  const Tensor values = metric == Metric::ProbDiff ? logits.softmax(0) : logits;
  const Tensor correct = values.index_select(0, indices(pair.correct));
  const Tensor incorrect = values.index_select(0, indices(pair.incorrect));
  if (metric == Metric::LogitDiff) return correct.mean().sub(incorrect.mean());
  if (metric == Metric::ProbDiff) return correct.sum().sub(incorrect.sum());
  return correct.max().gt(incorrect.max()).to(at::kDouble);
}

// The mean gradient of the task's objective at each destination's input, [destinations, tokens, d_model],
// as the sources' outputs move from the clean ones plus `start` to the clean ones.
Tensor mean_gradients(const Transformer& net, const Pair& pair, const DenseAttribution& attribution,
                      const Run& clean, const Tensor& start) {
  const Tensor end = clean.outputs[Graph::kInput];
  std::vector<Tensor> path;
  if (attribution.steps == 0) path.push_back(start.mul(0));
  for (int k = 0; k < attribution.steps; ++k)
    path.push_back(start.mul(1 - static_cast<double>(k) / attribution.steps));

  const Tensor probes =
      at::zeros({net.graph.destinations(), end.size(0), end.size(1)}, at::kDouble).requires_grad_();
  for (const Tensor& shifts : path)
    measure(attribution.metric, net.run(end, {.probes = probes, .shifts = shifts}).logits, clean.logits, pair)
        .backward();
  return probes.grad().mul(attribution.metric == Metric::Kl ? -1 : 1).div(std::ssize(path));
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

}  // namespace

struct DenseModel::State {
  Transformer net;
};

DenseModel::DenseModel(const std::filesystem::path& folder)
    : state_(std::make_shared<const State>(State{Transformer(Checkpoint(folder))})) {}

const Architecture& DenseModel::architecture() const { return state_->net.model; }

std::vector<double> DenseModel::logits(std::span<const Token> prompt) const {
  return to_vector(state_->net.run(state_->net.embed(prompt)).logits);
}

DenseValues DenseModel::clean_metrics(std::span<const Pair> pairs, std::span<const Metric> metrics) const {
  const Circuit nothing = Circuit::empty(state_->net.graph);
  return evaluate(pairs, {&nothing, 1}, {Fill::Zero, true}, metrics).front();
}

DenseValues DenseModel::corrupted_metrics(std::span<const Pair> pairs,
                                          std::span<const Metric> metrics) const {
  const Circuit nothing = Circuit::empty(state_->net.graph);
  return evaluate(pairs, {&nothing, 1}, {Fill::Clean, true}, metrics).front();
}

std::vector<DenseValues> DenseModel::evaluate(std::span<const Pair> pairs, std::span<const Circuit> circuits,
                                              Intervention intervention, std::span<const Metric> metrics,
                                              const DenseMeans& means) const {
  const OneThread one_thread;
  const Transformer& net = state_->net;
  const FixedValues fixed(net, intervention.fill, pairs, means);
  std::vector<DenseValues> results(circuits.size(), DenseValues(metrics.size()));
  for (const Pair& pair : pairs) {
    const Tensor clean_logits = net.run(net.embed(pair.clean)).logits;
    const Tensor embedding = net.embed(intervention.fill == Fill::Clean ? pair.corrupted : pair.clean);
    const Tensor values = fixed.of(pair);
    for (std::size_t c = 0; c < circuits.size(); ++c) {
      const Tensor logits = net.run(embedding, {live_edges(circuits[c], intervention, pair), values}).logits;
      for (std::size_t m = 0; m < metrics.size(); ++m)
        results[c][m].push_back(measure(metrics[m], logits, clean_logits, pair).item<double>());
    }
  }
  return results;
}

DenseMaskedRun DenseModel::run_masked(std::span<const Pair> pairs, std::span<const double> mask,
                                      Metric metric) const {
  const OneThread one_thread;
  const Transformer& net = state_->net;
  const FixedValues corrupted(net, Fill::Corrupted, pairs, {});
  DenseMaskedRun run;
  for (const Pair& pair : pairs) {
    const Tensor live = at::tensor(at::ArrayRef<double>(mask.data(), mask.size()), at::kDouble)
                            .view({net.graph.sources(), net.graph.destinations(), 1})
                            .requires_grad_();
    const Tensor embedding = net.embed(pair.clean);
    const Tensor logits = net.run(embedding, {.mask = live, .values = corrupted.of(pair)}).logits;
    const Tensor value = measure(metric, logits, net.run(embedding).logits, pair);
    value.backward();
    run.values.push_back(value.item<double>());
    run.gradients.push_back(to_vector(live.grad()));
  }
  return run;
}

std::vector<double> DenseModel::attribute(std::span<const Pair> pairs, const DenseAttribution& attribution,
                                          const DenseMeans& means) const {
  const OneThread one_thread;
  Transformer net = state_->net;
  net.rules = attribution.rules;
  const FixedValues fixed(net, attribution.against, pairs, means);
  const Tensor scores = at::zeros({net.graph.sources(), net.graph.destinations()}, at::kDouble);
  for (const Pair& pair : pairs) {
    const Run clean = net.run(net.embed(pair.clean));
    const Tensor values = fixed.of(pair);
    const Tensor differences = clean.outputs.sub(values);
    if (net.model.post_norms) pass_through_post_norms(net, clean, differences);
    for (int first = 0; first < net.graph.sources();) {
      const int moved = first % (net.graph.heads + 1) == 1 ? net.graph.heads : 1;  // a sublayer's sources
      const int scored = attribution.over_activations ? moved : net.graph.sources();
      const Tensor start = at::zeros(differences.sizes(), at::kDouble);
      start.narrow(0, first, moved).copy_(values.sub(clean.outputs).narrow(0, first, moved));
      const Tensor gradients = mean_gradients(net, pair, attribution, clean, start);
      scores.narrow(0, first, scored)
          .add_(differences.narrow(0, first, scored).flatten(1).mm(gradients.flatten(1).t()));
      first += scored;
    }
  }
  for (int destination = 0; destination < net.graph.destinations(); ++destination)
    scores.select(1, destination).slice(0, net.graph.reach(destination)).zero_();
  return to_vector(scores.div(std::ssize(pairs)));
}

}  // namespace circuitsweep::testing
