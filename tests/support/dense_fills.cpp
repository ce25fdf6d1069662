#include "support/dense_fills.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "base/partners.h"

namespace circuitsweep::testing::dense {

FixedValues::FixedValues(const Transformer& net, Fill fill, std::span<const Pair> evaluated,
                         const DenseMeans& means)
    : net_(&net), fill_(fill), align_end_(means.options.align_end) {
  if (fill != Fill::Mean && fill != Fill::MeanPositional) return;
  const Side side = means.options.over_corrupted ? Side::Corrupted : Side::Clean;
  for (const Pair& pair : means.population.empty() ? evaluated : means.population) {
    const Run& run = net.real_run(pair.prompt(side));
    for (int token = 0; token < run.outputs.size(1); ++token) {
      samples_[pair.group][offset(pair, side, token)].push_back(
          at::cat({run.outputs.select(1, token).flatten(), run.neurons.select(1, token).flatten()}));
    }
  }
}

Run FixedValues::of(const Prompts& prompts) const {
  const Architecture& model = net_->model;
  if (!is_ablation(fill_)) {
    const Run& run = net_->real_run(prompts.tokens(other(running_side())));
    const Tensor partners = prompts.partners(running_side());
    return {.outputs = run.outputs.index_select(1, partners),
            .neurons = run.neurons.index_select(1, partners)};
  }
  const auto tokens = std::ssize(prompts.tokens(Side::Clean));
  if (fill_ == Fill::Zero) {
    return {.outputs = net_->zero_outputs().expand({-1, tokens, -1}),
            .neurons = at::zeros({model.layers, tokens, model.d_mlp}, at::kDouble)};
  }
  std::vector<Tensor> means(tokens);
  for (int token = 0; token < tokens; ++token) means[token] = mean_at(*prompts.pair, token);
  const Tensor all = at::stack(means);
  const int first_neuron = net_->graph.sources() * model.d_model;
  return {.outputs = all.slice(1, 0, first_neuron).unflatten(1, {-1, model.d_model}).transpose(0, 1),
          .neurons = all.slice(1, first_neuron).unflatten(1, {-1, model.d_mlp}).transpose(0, 1)};
}

// Counted from the end, a prompt's last token has the offset 1, and so has each token of an answer after it.
int FixedValues::offset(const Pair& pair, Side side, int token) const {
  if (fill_ == Fill::Mean || (pair.has_bos && token == 0)) return 0;
  return align_end_ ? std::max(static_cast<int>(pair.prompt(side).size()) - token, 1) : token;
}

Tensor FixedValues::mean_at(const Pair& pair, int token) const {
  const auto& by_offset = samples_.at(pair.group);
  const int furthest = by_offset.rbegin()->first;
  return at::stack(by_offset.at(std::min(offset(pair, Side::Clean, token), furthest))).mean(0);
}

}  // namespace circuitsweep::testing::dense
