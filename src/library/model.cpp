#include "circuitsweep/model.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <format>
#include <ranges>

#include "base/text.h"
#include "circuit/files.h"
#include "circuit/names.h"
#include "circuit/select.h"
#include "circuitsweep/error.h"
#include "data/draw.h"
#include "model/hub.h"
#include "stats/faithfulness.h"

namespace circuitsweep {
namespace {

std::filesystem::path fetched_folder(const std::string& name) {
  const ModelLocation location = locate_model(name, std::filesystem::current_path());
  fetch_weights(location);
  return location.folder;
}

Engine loaded_engine(const Checkpoint& checkpoint, const ModelOptions& options) {
  Weights weights(checkpoint.architecture(), options.precision, options.device);
  weights.load(checkpoint);
  return {std::move(weights), options.threads > 0 ? options.threads : omp_get_max_threads()};
}

void check_fit(const Circuit& circuit, const Graph& graph, std::span<const Pair> pairs) {
  if (pairs.empty()) throw InputError("there are no pairs to score the circuit on");
  if (circuit.graph() != graph) {
    throw InputError(std::format("the circuit is of {}, and the model has {}", describe(circuit.graph()),
                                 describe(graph)));
  }
  if (circuit.level() == Level::Neuron && circuit.graph().d_mlp != graph.d_mlp) {
    throw InputError(std::format("the circuit is of MLPs with {} neurons, and the model's have {}",
                                 circuit.graph().d_mlp, graph.d_mlp));
  }
  for (const auto& [node, names] : circuit.positions()) {
    for (const std::string& name : names) {
      if (std::ranges::all_of(pairs, [&](const Pair& pair) { return pair.positions.contains(name); }))
        continue;
      throw InputError(std::format("not every pair has the position {}", quote(name)));
    }
  }
}

std::vector<Pair> pairs_at(std::span<const Pair> pairs, const std::vector<std::size_t>& block) {
  return {std::from_range, block | std::views::transform([&](std::size_t index) { return pairs[index]; })};
}

// The anchors of a circuit. Nodes have those of edges.
Circuit anchor_of(const Circuit& circuit, bool full) {
  const Graph& graph = circuit.graph();
  if (circuit.level() == Level::Neuron) return Circuit::of_neurons(graph, std::vector(graph.neurons(), full));
  return full ? Circuit::full(graph) : Circuit::empty(graph);
}

// `values` is [term][pair], in the order of Terms.
CircuitScore score_of(const std::vector<std::vector<double>>& values, std::span<const Pair> pairs,
                      TestSetup setup) {
  const auto address = [](const Pair& pair) { return &pair; };
  const std::vector<const Pair*> evaluated(std::from_range, pairs | std::views::transform(address));
  const Bootstrap bootstrap = Bootstrap::of(evaluated);
  const auto mean = [&](std::size_t term) { return bootstrap.mean(values[term]); };
  const Terms terms{mean(0), mean(1), mean(2), mean(3), mean(4)};
  setup.chance = chance_of(setup.metric, evaluated);
  const Faithfulness result = faithfulness(terms, setup);
  if (result.status == ScoreStatus::NotFinite) throw NumericError(std::string(status_text(result.status)));
  CircuitScore score{.clean = terms.clean.value,
                     .corrupt = terms.corrupt.value,
                     .empty = terms.empty.value,
                     .full = terms.full.value,
                     .raw = terms.raw.value,
                     .row_error = row_error(values[4], values[2], values[3]),
                     .verdict = std::string(name_in(kVerdicts, result.ruling.verdict)),
                     .note = result.ruling.note};
  if (result.score) {
    score.score = result.score->value;
    score.ci_low = result.score->low;
    score.ci_high = result.score->high;
  }
  return score;
}

}  // namespace

Model::Model(const std::string& name, const ModelOptions& options)
    : folder_(fetched_folder(name)),
      checkpoint_(folder_),
      device_(options.device.kind),
      engine_(loaded_engine(checkpoint_, options)) {}

std::vector<Pair> Model::read_pairs(const std::string& dataset) const {
  DatasetSpec spec{.name = dataset};
  if (std::ranges::contains(task_names(), dataset)) {
    spec.task = dataset;
    spec.misaligned = default_misaligned(dataset);
    set_needs(spec, std::array{default_metric(dataset)});
  } else {
    spec.path = dataset;
  }
  Encoder encoder(
      {folder_.string(), folder_, architecture().vocab, architecture().context, checkpoint_.bos_token()});
  std::vector<Pair> pairs;
  for (std::optional<Pair>& pair : encoder.encode(read_dataset(spec)).pairs)
    pairs.push_back(std::move(*pair));
  return pairs;
}

Circuit Model::read_circuit(const std::filesystem::path& file) const {
  return circuitsweep::read_circuit(file, ModelShape::of(architecture()));
}

CircuitScore Model::score(const Circuit& circuit, std::span<const Pair> pairs, Intervention intervention,
                          Metric metric, double threshold) {
  check_fit(circuit, Graph::of(architecture()), pairs);
  const auto blocks = split_into_blocks(architecture(), device_, pairs);
  std::optional<Means> means;
  if (intervention.fill == Fill::Mean || intervention.fill == Fill::MeanPositional) {
    const MeanOptions options{.positional = intervention.fill == Fill::MeanPositional,
                              .neurons = circuit.level() == Level::Neuron};
    means.emplace(MeanBins(mean_population({.name = "the pairs"}, pairs), options), architecture());
    for (const auto& block : blocks)
      means->add(engine_.partial_means(engine_.run_reference(pairs_at(pairs, block)), means->bins));
  }

  const std::array circuits{anchor_of(circuit, /*full=*/false), anchor_of(circuit, /*full=*/true), circuit};
  const std::array metrics{metric};
  std::vector values(5, std::vector<double>(pairs.size()));  // [term][pair], in the order of Terms
  for (const auto& block : blocks) {
    const Reference reference = engine_.run_reference(pairs_at(pairs, block));
    auto terms = engine_.evaluate(reference, circuits, intervention, metrics, means ? &*means : nullptr);
    terms.insert(terms.begin(),
                 {engine_.clean_metrics(reference, metrics), engine_.corrupted_metrics(reference, metrics)});
    for (std::size_t term = 0; term < values.size(); ++term) {
      for (std::size_t i = 0; i < block.size(); ++i) values[term][block[i]] = terms[term][0][i];
    }
  }

  const bool whole_graph = circuit.edges() == circuits[1].edges() &&
                           circuit.neurons() == circuits[1].neurons() && circuit.positions().empty();
  return score_of(values, pairs,
                  {.intervention = intervention,
                   .metric = metric,
                   .threshold = threshold,
                   .qualifiers = {.whole_graph = whole_graph,
                                  .small_own_group = means ? small_group(pairs) : std::nullopt}});
}

}  // namespace circuitsweep
