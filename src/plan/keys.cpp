#include "plan/keys.h"

#include <utility>

#include "base/hash.h"
#include "job/key_table.h"
#include "plan/match.h"

namespace circuitsweep {
namespace {

// In a trial's key, these stand where the number of an Anchor does. An anchor's is followed by no key.
constexpr int kFileCircuitTag = 4;
constexpr int kRankedCircuitTag = 5;
constexpr int kSliceTag = 6;

// The width of the MLPs matters only to neurons, and is hashed with them.
Hasher& add_graph(Hasher& hasher, const Graph& graph) {
  const auto& [layers, heads, parallel_block, d_mlp] = graph;
  return hasher.add(layers).add(heads).add(parallel_block);
}

void add_answers(Hasher& hasher, const Sample& sample, Metric metric) {
  if (const std::string_view key = answers_read(sample, metric); !key.empty()) hasher.add(key);
}

void add_discovery(Hasher& hasher, const Plan& plan, const DiscoveredScores& scores) {
  const auto& [sample, attribution, means] = scores;
  // The job's method is hashed in place of `method`. The range of members only cuts the work into units.
  const auto& [method, steps, metric, against, level, first_member, end_member] = attribution;
  hasher.add(plan.samples[sample].key).add(steps).add(metric);
  add_answers(hasher, plan.samples[sample], metric);
  if (scores.is_exact() || level == Level::Neuron) hasher.add(level);
  // Most of these scores are far smaller than the rounding errors that `kl` once had.
  if (scores.is_exact() && metric == Metric::Kl && plan.corrections.contains(Correction::ExactKl))
    hasher.add("kl of differences");
  if (against != Fill::Corrupted) hasher.add(against);
  if (means) hasher.add(plan.means[*means].key);
}

int version_of(const Plan& plan, TrainingSettings::Method method) {
  switch (method) {
    case TrainingSettings::Method::Fit:
      return plan.corrections.contains(Correction::SoftFit) ? kFitVersion : 1;
    case TrainingSettings::Method::Mattr:
      return kMattrVersion;
    case TrainingSettings::Method::EdgePruning:
      return kEdgePruningVersion;
    case TrainingSettings::Method::Acdc:
      return kAcdcVersion;
  }
  std::unreachable();
}

void add_training(Hasher& hasher, const Plan& plan, const TrainedScores& scores) {
  const auto& [sample, settings] = scores;
  const auto& [method, level, metric, seed, steps, batch, rate, members, tau] = settings;
  hasher.add(plan.samples[sample].key)
      .add(method)
      .add(version_of(plan, method))
      .add(level)
      .add(metric)
      .add(seed);
  hasher.add(steps).add(batch).add(rate).add(members).add(tau);
  add_answers(hasher, plan.samples[sample], metric);
}

}  // namespace

std::string model_key(const Inputs& inputs, int model) {
  const ModelFiles& files = inputs.models[model];
  Hasher hasher;
  hasher.add(kNumericsVersion).add(files.hash.empty() ? files.location.folder.string() : files.hash);
  hash_keys(hasher, inputs.job);
  hash_keys(hasher, inputs.job, inputs.job.models[model]);
  return hasher.add(inputs.job.models[model].dtype).add(inputs.device).hex();
}

std::string key_of(std::span<const Pair* const> pairs) {
  Hasher hasher;
  for (const Pair* pair : pairs) {
    // `row` is left out, because it says only where the pair was found.
    const auto& [clean, corrupted, correct, incorrect, has_bos, group, positions, row, answers, spans] =
        *pair;
    hasher.add(clean).add(corrupted).add(correct).add(incorrect).add(has_bos).add(group).add(
        positions.size());
    for (const auto& [name, position] : positions) hasher.add(name).add(position);
    for (const auto& [name, of_name] : spans) {
      hasher.add("spans").add(name);
      for (const auto [first, count] : {of_name.clean, of_name.corrupted}) hasher.add(first).add(count);
    }
    if (!pair->has_equal_lengths()) hasher.add(answers.shared);  // the tokens' partners depend on it
  }
  return hasher.hex();
}

std::string answers_key(std::span<const Pair* const> pairs) {
  if (std::ranges::all_of(pairs, &WholeAnswers::empty, &Pair::answers)) return {};
  Hasher hasher;
  for (const Pair* pair : pairs) {
    const auto& [correct, incorrect, shared] = pair->answers;
    hasher.add(shared).add(correct.size()).add(incorrect.size());
    for (const std::vector<Token>& answer : correct) hasher.add(answer);
    for (const std::vector<Token>& answer : incorrect) hasher.add(answer);
  }
  return hasher.hex();
}

std::string_view answers_read(const Sample& sample, Metric metric) {
  return traits(metric).reads_whole_answers ? std::string_view(sample.answers_key) : "";
}

std::string key_of(const Circuit& circuit) {
  Hasher hasher;
  hasher.add(circuit.level()).add(std::vector<char>(std::from_range, circuit.edges()));
  hasher.add(std::vector<char>(std::from_range, circuit.nodes()));
  if (circuit.level() == Level::Neuron) hasher.add(std::vector<char>(std::from_range, circuit.neurons()));
  for (const auto& [node, names] : circuit.positions()) {
    hasher.add(node).add(names.size());
    for (const std::string& name : names) hasher.add(name);
  }
  return hasher.hex();
}

std::string key_of(const Scores& scores) {
  const auto& [graph, edges, nodes, neurons] = scores;
  Hasher hasher;
  add_graph(hasher, graph).add(edges).add(nodes);
  if (!neurons.empty()) hasher.add(neurons);
  return hasher.hex();
}

Block with_key(const Plan& plan, Block block) {
  auto& [key, reference_key, model, pairs, prompts, metrics, cost] = block;  // the cost follows from the rest
  Hasher hasher;
  hasher.add(model_key(*plan.inputs, model)).add(key_of(pairs));
  if (prompts != PromptsRun::Both) hasher.add(prompts);
  reference_key = hasher.hex();
  if (const std::string answers = answers_key(pairs); !answers.empty()) {
    hasher.add(answers);
    for (const Metric metric : metrics) hasher.add(metric);
  }
  key = hasher.hex();
  return block;
}

Sample with_key(const Plan& plan, Sample sample) {
  Hasher hasher;
  for (const auto& [block, positions] : sample.blocks)
    hasher.add(plan.blocks[block].reference_key).add(positions);
  hash_keys(hasher, plan.job(), plan.job().datasets[sample.site.dataset]);
  sample.drawn_key = sample.key = hasher.hex();
  sample.answers_key = answers_key(sample.pairs);
  return sample;
}

MeanSource with_key(const Plan& plan, MeanSource source) {
  auto& [key, samples, bins, small_own_group] = source;  // the last follows from the samples
  const auto& [positional, over_corrupted, align_end, neurons] = bins.options();
  Hasher hasher;
  hasher.add("means").add(positional).add(over_corrupted).add(align_end);
  if (neurons) hasher.add("neurons");
  for (const Index<Sample> sample : samples) hasher.add(plan.samples[sample].key);
  key = hasher.hex();
  return source;
}

ScoreSource with_key(const Plan& plan, ScoreSource source, const CircuitEntry& entry) {
  Hasher hasher;
  hasher.add(entry.method);
  hash_keys(hasher, plan.job(), entry);
  match(
      source.origin, [&](const DiscoveredScores& scores) { add_discovery(hasher, plan, scores); },
      [&](const TrainedScores& scores) { add_training(hasher, plan, scores); },
      [&](EqualScores) { add_graph(hasher.add("equal"), source.graph); },
      [&](const ScoreFile* file) { hasher.add(file->key); },
      [&](MagnitudeScores scores) {
        const auto [model] = scores;
        hasher.add(model_key(*plan.inputs, model));
      },
      [&](RandomScores scores) {
        const auto [seed, neurons] = scores;
        add_graph(hasher.add(seed), source.graph);
        if (neurons) hasher.add(source.graph.d_mlp);
      });
  source.key = hasher.hex();
  return source;
}

Condition with_key(const Plan& plan, Condition condition) {
  // A trial's key adds the metrics and the level.
  auto& [key, sample, intervention, means, metrics, neurons] = condition;
  const auto& [fill, fixes_circuit] = intervention;
  Hasher hasher;
  hasher.add(plan.samples[sample].key).add(fill).add(fixes_circuit);
  if (means) hasher.add(plan.means[*means].key);
  key = hasher.hex();
  return condition;
}

SliceGroup with_key(const Sample& sample, SliceGroup group) {
  auto& [key, slices] = group;
  Hasher hasher;
  for (const auto& [map, layer, head, position] : slices) {
    hasher.add(map).add(layer).add(head).add(position.index());
    std::visit([&](const auto& value) { hasher.add(value); }, position);
  }
  // A position counts back from where the answers' shared tokens start.
  for (const Pair* pair : sample.pairs) hasher.add(pair->answers.shared);
  key = hasher.hex();
  return group;
}

Trial with_key(const Plan& plan, Trial trial) {
  auto& [key, inputs_key, condition_index, circuit, edit] = trial;
  const Condition& condition = plan.conditions[condition_index];
  Hasher hasher;
  // An unpatched run is the same under every intervention.
  hasher.add(trial.is_unpatched() ? plan.samples[condition.sample].key : condition.key);
  match(
      circuit, [&](Anchor anchor) { hasher.add(anchor).add(""); },
      [&](const CircuitFile* file) {
        hash_keys(hasher.add(kFileCircuitTag).add(file->key), plan.job(), plan.job().circuits[file->entry]);
      },
      [&](const RankedCircuit& ranked) { hasher.add(kRankedCircuitTag).add(plan.scores[ranked.scores].key); },
      [&](PatchedSlice slice) {
        const auto [group, place] = slice;
        hasher.add(kSliceTag).add(plan.slice_groups[group].key).add(place);
      });
  const auto [scores, level, ranking, count] = trial.ranked() ? *trial.ranked() : RankedCircuit();
  hasher.add(level).add(ranking).add(count);
  match(
      edit, [](std::monostate) {},
      [&](RandomOfSameSize random) {
        const auto [seed] = random;
        hasher.add("random").add(seed);
      },
      [&](WithoutMember without) {
        const auto [position] = without;
        hasher.add("without").add(position);
      });
  inputs_key = hasher.hex();
  for (const Metric metric : condition.metrics)
    add_answers(hasher.add(metric), plan.samples[condition.sample], metric);
  key = hasher.add("metrics").hex();
  return trial;
}

std::string fingerprint(const Plan& plan) {
  Hasher hasher;
  for (const Cell& cell : plan.cells) {
    hasher.add(plan.main_trial(cell).key).add(cell.metric);
    if (!cell.extras) continue;
    const ExtraTrials& extras = plan.extras_of(cell);
    hasher.add(extras.random.size()).add(extras.without.size());
    for (const Index<Trial> probe : extras.probes) hasher.add(plan.trials[probe].key);
  }
  return hasher.hex();
}

}  // namespace circuitsweep
