// Looks up the neurons that a file lists or scores.
#include <algorithm>
#include <cmath>
#include <format>
#include <utility>

#include "base/text.h"
#include "circuit/listing.h"
#include "circuit/names.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

// A file of neurons need not have a "cfg".
void check_neuron_shape(const Listing& listing, const ModelShape& model) {
  if (listing.cfg.empty()) return;
  check_shape(listing, model);
  const auto d_mlp = listing.cfg.find("d_mlp");
  if (d_mlp == listing.cfg.end() || d_mlp->second == model.graph.d_mlp) return;
  throw InputError(std::format("made for another model, with {} neurons in each MLP; this one has {}",
                               d_mlp->second, model.graph.d_mlp));
}

std::size_t neuron_named(const Graph& graph, std::string_view name) {
  if (const auto neuron = find_neuron(graph, name)) return *neuron;
  throw InputError(std::format("{} is not a neuron of this model, which has m0.n0 to {}{}", quote(name),
                               neuron_name(graph, graph.neurons() - 1),
                               name.contains('@') ? ". A neuron is kept at every position" : ""));
}

}  // namespace

Scores listed_neuron_scores(const Listing& listing, const ModelShape& model) {
  check_neuron_shape(listing, model);
  const Graph& graph = model.graph;
  Scores scores{.graph = graph};
  for (const std::vector<double>& of_mlp : listing.neuron_scores) {
    if (std::ssize(listing.neuron_scores) != graph.layers || std::ssize(of_mlp) != graph.d_mlp) {
      throw InputError(std::format(
          R"("neuron_scores" has {} lists, one with {} numbers; this model has {} MLPs of {} neurons)",
          listing.neuron_scores.size(), of_mlp.size(), graph.layers, graph.d_mlp));
    }
    scores.neurons.append_range(of_mlp);
  }
  for (std::size_t neuron = 0; neuron < scores.neurons.size(); ++neuron) {
    if (std::isnan(scores.neurons[neuron])) refuse_unscored(neuron_name(graph, neuron));
  }
  if (std::ranges::all_of(scores.neurons, [](double score) { return score == 0; }))
    throw InputError("every neuron's score is 0; a fixed circuit is named with `file:`");
  return scores;
}

Circuit listed_neurons(const Listing& listing, const ModelShape& model) {
  if (listing.neurons.form == Listing::Form::Absent)
    throw InputError("holds only the scores of neurons; name it with `scores:` and `levels: neuron`");
  check_neuron_shape(listing, model);
  std::vector<bool> neurons(model.graph.neurons());
  for (const Listing::Item& item : listing.neurons.items) {
    const std::size_t neuron = neuron_named(model.graph, item.name);
    if (neurons[neuron]) refuse_repeat(item.name);
    neurons[neuron] = true;
  }
  if (listing.neurons.form == Listing::Form::Removed) neurons.flip();
  return Circuit::of_neurons(model.graph, std::move(neurons));
}

}  // namespace circuitsweep
