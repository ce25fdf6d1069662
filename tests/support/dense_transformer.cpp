#include "support/dense_transformer.h"

#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <numbers>

namespace circuitsweep::testing::dense {
namespace {

using enum Parameter;

Tensor capped(const Tensor& x, double cap) { return cap == 0 ? x : x.div(cap).tanh().mul(cap); }

// Has the value of `value`, and the derivatives of `stand_in`.
Tensor with_derivatives_of(const Tensor& stand_in, const Tensor& value) {
  return value.detach().add(stand_in.sub(stand_in.detach()));
}

Tensor with_gradient_times(double factor, const Tensor& x) { return with_derivatives_of(x.mul(factor), x); }

Tensor rotate(const Tensor& x, const std::vector<double>& frequencies) {
  if (frequencies.empty()) return x;
  const auto half = std::ssize(frequencies);
  const Tensor angles = at::arange(x.size(1), at::kDouble).outer(at::tensor(frequencies, at::kDouble));
  const Tensor cos = angles.cos();
  const Tensor sin = angles.sin();
  const Tensor a = x.narrow(-1, 0, half);
  const Tensor b = x.narrow(-1, half, half);
  return at::cat({a.mul(cos).sub(b.mul(sin)), b.mul(cos).add(a.mul(sin)), x.slice(-1, 2 * half)}, -1);
}

}  // namespace

Tensor indices(std::span<const Token> tokens) {
  return at::tensor(at::ArrayRef<Token>(tokens.data(), tokens.size())).to(at::kLong);
}

std::vector<double> to_vector(const Tensor& tensor) {
  const Tensor flat = tensor.contiguous();
  return {flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel()};
}

OneThread::OneThread() : before_(at::get_num_threads()) { at::set_num_threads(1); }
OneThread::~OneThread() { at::set_num_threads(before_); }

Transformer::Transformer(const Checkpoint& checkpoint)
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

Tensor Transformer::embed(std::span<const Token> prompt) const {
  return weight(Embedding).index_select(0, indices(prompt)).mul(model.embedding_scale);
}

Tensor Transformer::positions(std::int64_t tokens) const {
  return model.learned_positions ? weight(Positions).narrow(0, 0, tokens)
                                 : at::zeros({tokens, model.d_model}, at::kDouble);
}

Run Transformer::run(const Tensor& embedding, const Edits& edits) const {
  const auto shifted = [&](int first, const Tensor& some) {
    return edits.shifts.defined() ? some.add(edits.shifts.narrow(0, first, some.size(0))) : some;
  };
  Tensor outputs = shifted(Graph::kInput, embedding.unsqueeze(0));
  std::vector<Tensor> hidden;
  for (int layer = 0; layer < model.layers; ++layer) {
    const auto head_inputs = [&](Port port) {
      return read(graph.head_input(layer, 0, port), model.heads, outputs, edits);
    };
    const Tensor z = attend(layer, head_inputs(Port::Q), head_inputs(Port::K), head_inputs(Port::V));
    outputs = at::cat({outputs, shifted(graph.head(layer, 0), write(layer, z))});
    hidden.push_back(neurons(layer, read(graph.mlp_input(layer), 1, outputs, edits)));
    outputs = at::cat({outputs, shifted(graph.mlp(layer), mlp_output(layer, hidden.back()))});
  }
  return {outputs, at::cat(hidden), unembed(read(graph.logits(), 1, outputs, edits))};
}

Tensor Transformer::run_hooked(const Tensor& embedding, const Hook& hook) const {
  Tensor stream = embedding.add(positions(embedding.size(0))).unsqueeze(0);
  for (int layer = 0; layer < model.layers; ++layer) {
    stream = hook(Site::Stream, layer, stream);
    const auto input = [&](Site site) { return hook(site, layer, stream.expand({model.heads, -1, -1})); };
    const Tensor z =
        hook(Site::Z, layer,
             attend(layer, input(Site::QueryInput), input(Site::KeyInput), input(Site::ValueInput)));
    const Tensor attended =
        stream.add(hook(Site::Attention, layer, attention_output(layer, write(layer, z)).unsqueeze(0)));
    const Tensor hidden =
        hook(Site::Neurons, layer, neurons(layer, model.parallel_block ? stream : attended));
    stream = attended.add(hook(Site::Mlp, layer, mlp_output(layer, hidden)));
  }
  return unembed(stream);
}

const Run& Transformer::real_run(const std::vector<Token>& prompt) const {
  const auto [found, is_new] = real_runs_.try_emplace(prompt);
  if (is_new) found->second = run(embed(prompt));
  return found->second;
}

Tensor Transformer::zero_outputs() const {
  Tensor outputs = at::zeros({graph.sources(), 1, model.d_model}, at::kDouble);
  for (int layer = 0; layer < model.layers; ++layer) {
    const Tensor constant = project(Value, layer, bias(AttentionNorm, layer).view({1, 1, -1}));
    heads_of(layer, outputs).copy_(write(layer, constant));
  }
  return outputs;
}

Tensor Transformer::attention_output(int layer, const Tensor& heads) const {
  const Tensor sum = heads.sum(0).add(bias(Output, layer));
  return model.post_norms ? norm(PostAttentionNorm, layer, sum) : sum;
}

Tensor Transformer::heads_of(int layer, const Tensor& outputs) const {
  return outputs.narrow(0, graph.head(layer, 0), model.heads);
}

Tensor Transformer::linear(Parameter parameter, int layer, const Tensor& x) const {
  return x.matmul(weight(parameter, layer).t()).add(bias(parameter, layer));
}

Tensor Transformer::norm(Parameter parameter, int layer, Tensor x) const {
  if (model.norm == Norm::Layer) x = x.sub(x.mean(-1, true));
  const Tensor divisor = x.mul(x).mean(-1, true).add(model.norm_eps).sqrt();
  x = x.div(rules == DenseRules::True ? divisor : divisor.detach());
  return x.mul(weight(parameter, layer)).add(bias(parameter, layer));
}

// The inputs of `count` neighbouring destinations, which reach equally far: [count, tokens, d_model].
Tensor Transformer::read(int first, int count, const Tensor& outputs, const Edits& edits) const {
  const int reach = graph.reach(first);
  Tensor seen = outputs.narrow(0, 0, reach).unsqueeze(1);  // [source, destination, token, d_model]
  if (edits.mask.defined()) {
    const Tensor live = edits.mask.narrow(0, 0, reach).narrow(1, first, count).unsqueeze(-1);
    seen = edits.values.narrow(0, 0, reach).unsqueeze(1).lerp(seen, live);
  }
  Tensor sum = seen[Graph::kInput].add(positions(outputs.size(1)));
  for (int layer = 0; graph.head(layer, 0) < reach; ++layer) {
    sum = sum.add(attention_output(layer, heads_of(layer, seen)));
    if (graph.mlp(layer) < reach) sum = sum.add(seen[graph.mlp(layer)]);
  }
  if (edits.probes.defined()) sum = sum.add(edits.probes.narrow(0, first, count));
  return sum.expand({count, -1, -1});
}

// [heads, tokens, d_model] -> [heads, tokens, d_head]. Each query head has its own copy of its key and
// value.
Tensor Transformer::project(Parameter parameter, int layer, const Tensor& x) const {
  const auto per_head = [&](const Tensor& rows) {
    const Tensor split = rows.unflatten(0, {-1, 1, model.d_head});
    return split.expand({-1, model.heads / split.size(0), -1, -1}).flatten(0, 1).transpose(1, 2);
  };
  return x.matmul(per_head(weight(parameter, layer))).add(per_head(bias(parameter, layer).unsqueeze(1)));
}

Tensor Transformer::write(int layer, const Tensor& z) const {
  return z.matmul(weight(Output, layer).t().unflatten(0, {model.heads, model.d_head}));
}

Tensor Transformer::attend(int layer, const Tensor& q_input, const Tensor& k_input,
                           const Tensor& v_input) const {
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
  return pattern.matmul(v);
}

// f(x) / x, for the activation f.
Tensor Transformer::secant(const Tensor& x) const {
  if (model.activation == Activation::Silu) return x.sigmoid();
  const Tensor step = model.activation == Activation::GeluErf
                          ? x.div(std::numbers::sqrt2).erf()
                          : x.add(x.pow(3).mul(0.044715)).mul(std::sqrt(2 / std::numbers::pi)).tanh();
  return step.add(1).mul(0.5);
}

Tensor Transformer::activate(const Tensor& x) const {
  return x.mul(secant(rules == DenseRules::Relp ? x.detach() : x));
}

Tensor Transformer::neurons(int layer, const Tensor& input) const {
  const Tensor x = norm(MlpNorm, layer, input);
  const Tensor up = linear(Up, layer, x);
  if (!model.gated_mlp) return activate(up);
  const Tensor product = activate(linear(Gate, layer, x)).mul(up);
  return rules == DenseRules::True ? product : with_gradient_times(0.5, product);
}

Tensor Transformer::mlp_output(int layer, const Tensor& neurons) const {
  const Tensor output = linear(Down, layer, neurons);
  return model.post_norms ? norm(PostMlpNorm, layer, output) : output;
}

Tensor Transformer::unembed(const Tensor& stream) const {
  return capped(linear(Unembedding, 0, norm(FinalNorm, 0, stream[0])), model.logit_cap);
}

}  // namespace circuitsweep::testing::dense
