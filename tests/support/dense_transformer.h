#pragma once

// The dense check's model: one prompt at a time, in float64.

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "circuitsweep/checkpoint.h"
#include "support/dense.h"

namespace circuitsweep::testing::dense {

using at::Tensor;

Tensor indices(std::span<const Token> tokens);
std::vector<double> to_vector(const Tensor& tensor);

// On tensors this small, threads only wait for each other.
class OneThread {
 public:
  OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread();

 private:
  int before_;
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
  Tensor neurons;  // [layers, tokens, d_mlp]
  Tensor logits;   // [tokens, vocab]
};

// The activations of a layer that a hook sees. Each is [heads or 1, tokens, width].
enum class Site { Stream, QueryInput, KeyInput, ValueInput, Z, Attention, Neurons, Mlp };
// Gives the value with which the run goes on.
using Hook = std::function<Tensor(Site site, int layer, const Tensor& value)>;

class Transformer {
 public:
  explicit Transformer(const Checkpoint& checkpoint);

  Tensor embed(std::span<const Token> prompt) const;
  Tensor positions(std::int64_t tokens) const;  // [tokens, d_model]: zeros unless they are learned

  // A run in which every destination sums its own sources.
  Run run(const Tensor& embedding, const Edits& edits = {}) const;
  // The logits of a run along one residual stream, in which every edge is live.
  Tensor run_hooked(const Tensor& embedding, const Hook& hook) const;
  // The run without edits, which is made once for each prompt. It must not be changed.
  const Run& real_run(const std::vector<Token>& prompt) const;

  // [sources, 1, d_model]: a head keeps the constant that it writes wherever it attends.
  Tensor zero_outputs() const;
  // What a layer's attention adds to a destination that sees these heads: [heads, ...] -> [...].
  Tensor attention_output(int layer, const Tensor& heads) const;
  Tensor heads_of(int layer, const Tensor& outputs) const;

  Architecture model;
  Graph graph;
  DenseRules rules = DenseRules::True;

 private:
  const Tensor& weight(Parameter parameter, int layer = 0) const { return weights_.at({parameter, layer}); }
  const Tensor& bias(Parameter parameter, int layer) const { return biases_.at({parameter, layer}); }

  Tensor linear(Parameter parameter, int layer, const Tensor& x) const;
  Tensor norm(Parameter parameter, int layer, Tensor x) const;
  Tensor read(int first, int count, const Tensor& outputs, const Edits& edits) const;
  Tensor project(Parameter parameter, int layer, const Tensor& x) const;
  Tensor attend(int layer, const Tensor& q_input, const Tensor& k_input, const Tensor& v_input) const;  // z
  Tensor write(int layer, const Tensor& z) const;
  Tensor secant(const Tensor& x) const;
  Tensor activate(const Tensor& x) const;
  Tensor neurons(int layer, const Tensor& input) const;
  Tensor mlp_output(int layer, const Tensor& neurons) const;
  Tensor unembed(const Tensor& stream) const;

  std::map<std::pair<Parameter, int>, Tensor> weights_;
  std::map<std::pair<Parameter, int>, Tensor> biases_;  // zeros where the model has none
  mutable std::map<std::vector<Token>, Run> real_runs_;
};

}  // namespace circuitsweep::testing::dense

struct circuitsweep::testing::DenseModel::State {
  dense::Transformer net;
};
