#include "plan/builder.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <stdexcept>

#include "circuitsweep/error.h"
#include "plan/keys.h"

namespace circuitsweep {
namespace {

// The map's value for `key`, which `make` makes the first time.
template <class Table, class Make>
const Table::mapped_type& memoized(Table& map, typename Table::key_type key, const Make& make) {
  const auto known = map.find(key);
  return (known != map.end() ? known : map.emplace(std::move(key), make()).first)->second;
}

Attribution attribution_of(const CircuitEntry& entry, Metric metric, Level level) {
  const Attribution::Method method = traits(entry.method).attribution.value();
  return {.method = method,
          .steps = entry.steps.value_or(1),
          .metric = metric,
          .against = entry.against,
          .level = method == Attribution::Method::Exact || level == Level::Neuron ? level : Level::Edge};
}

bool is_discovered_on(const Inputs& inputs, int dataset) {
  const Job& job = inputs.job;
  for (const auto [site, circuit] :
       std::views::cartesian_product(std::views::keys(inputs.encoded), job.circuits)) {
    for (const std::optional<Site>& found_on : discovery_sites(job, circuit, site)) {
      if (found_on && found_on->dataset == dataset) return true;
    }
  }
  return false;
}

}  // namespace

const Provisional<Index<Sample>>& PlanBuilder::rows(Site site, Purpose purpose, int seed) {
  return memoized(rows_, {site, purpose, seed}, [&] {
    Examples examples = job_.examples;
    if (!is_discovered_on(inputs_, site.dataset)) examples.discover = 0;
    const Duplicates duplicates =
        plan_.corrections.contains(Correction::UnsplitDuplicates) ? Duplicates::Together : Duplicates::Split;
    const Draw draw = draw_rows(inputs_.datasets[site.dataset], examples, job_.seeds[seed], duplicates);
    const Index<Sample> drawn =
        purpose == Purpose::Evaluate ? sample(site, draw.evaluate) : discovery_sample(site, draw);
    const std::optional<Metric> keep = job_.datasets[site.dataset].keep;
    return keep ? kept_rows(drawn, *keep) : Provisional{drawn};
  });
}

// Adds the sample's blocks to the plan, but not the sample. Throws InputError if every row was dropped.
Sample PlanBuilder::make_sample(Site site, const RowIndices& rows, PromptsRun prompts) {
  const EncodedDataset& encoded = inputs_.encoded.at(site);
  const Architecture& model = plan_.architecture(site.model);
  const std::vector<Pair> pairs = with_prompts(select_pairs(encoded, rows), prompts);
  Sample sample{.site = site, .dropped = rows.size() - pairs.size()};
  for (const std::size_t row : rows) {
    if (!encoded.pairs[row]) continue;
    sample.pairs.push_back(&*encoded.pairs[row]);
    sample.rows.push_back(row);
  }
  for (const std::vector<std::size_t>& positions : split_into_blocks(model, inputs_.device, pairs)) {
    const auto pair_at = [&](std::size_t position) { return sample.pairs[position]; };
    Block block{.model = site.model,
                .pairs = {std::from_range, positions | std::views::transform(pair_at)},
                .prompts = prompts,
                .metrics = job_.datasets[site.dataset].read_metrics()};
    block.cost = block_cost(model, inputs_.device, block.pairs_to_run(), block.metrics);
    sample.blocks.push_back({plan_.blocks.add_distinct(with_key(plan_, std::move(block))), positions});
  }
  return with_key(plan_, std::move(sample));
}

Index<Sample> PlanBuilder::sample(Site site, const RowIndices& rows, PromptsRun prompts) {
  return memoized(samples_, {site, rows, prompts},
                  [&] { return plan_.samples.add(make_sample(site, rows, prompts)); });
}

// Two seeds that draw the same rows for discovery may reserve different rows, so each has its own sample.
Index<Sample> PlanBuilder::discovery_sample(Site site, const Draw& draw) {
  if (job_.examples.all) return sample(site, draw.discover);
  Sample discovery = make_sample(site, draw.discover);
  discovery.reserved = draw.evaluate;
  return plan_.samples.add(std::move(discovery));
}

Provisional<Index<Sample>> PlanBuilder::kept_rows(Index<Sample> drawn, Metric keep) {
  const Index<Trial> probe = trial({.condition = add_condition(drawn, {}, {keep}), .circuit = Anchor::Clean});
  const std::vector<double>* accuracy = probe_values(probe, 0);
  if (accuracy == nullptr) return {drawn, CellState::Pending, {probe}};
  if (std::ranges::any_of(*accuracy, [](double value) { return std::isnan(value); }))
    return {drawn, CellState::NotFinite};

  const Sample& all = plan_.samples[drawn];
  RowIndices correct;
  for (const auto& [row, value] : std::views::zip(all.rows, *accuracy)) {
    if (value > 0) correct.push_back(row);
  }
  if (correct.empty()) return {drawn, CellState::NoCorrectRows};
  Sample kept = make_sample(all.site, correct);
  kept.drawn_key = all.key;
  kept.dropped = all.dropped;
  kept.incorrect = all.rows.size() - correct.size();
  const Index<Sample> index = plan_.samples.add(std::move(kept));
  drawn_[index] = drawn;
  return {index};
}

// `examples: all` asks for the means of the very rows in use, as published results take them.
MeanRows PlanBuilder::mean_rows(Index<Sample> over) const {
  const Sample& ablated = plan_.samples[over];
  if (job_.examples.all || !plan_.corrections.contains(Correction::HeldOutMeans))
    return {.own = ablated.rows};
  const Site site = ablated.site;
  return choose_mean_rows(inputs_.datasets[site.dataset], inputs_.encoded.at(site), ablated,
                          plan_.samples[drawn(over)], job_.datasets[site.dataset].mean_over_corrupted);
}

std::optional<Index<MeanSource>> PlanBuilder::means(Index<Sample> over, Fill fill, Level level) {
  if (fill != Fill::Mean && fill != Fill::MeanPositional) return std::nullopt;
  return memoized(means_, {over, fill, level == Level::Neuron}, [&] {
    const Site site = plan_.samples[over].site;
    const DatasetEntry& dataset = job_.datasets[site.dataset];
    const bool positional = fill == Fill::MeanPositional;
    const MeanOptions options{.positional = positional,
                              .over_corrupted = dataset.mean_over_corrupted,
                              .align_end = positional && dataset.align_end,
                              .neurons = level == Level::Neuron};
    Indices<Sample> samples;
    std::vector<const Pair*> population;
    const auto add = [&](Index<Sample> index) {
      samples.push_back(index);
      population.append_range(plan_.samples[index].pairs);
    };
    const auto [held_out, own] = mean_rows(over);
    if (!own.empty()) {
      add(own == plan_.samples[over].rows ? over : sample(site, own));
      const RowIndices more = top_up_rows(inputs_.encoded.at(site), plan_.samples[samples.front()]);
      if (!more.empty()) add(sample(site, more));
    }
    const std::optional<std::size_t> small_own_group = small_group(copy_pairs(population));
    for (const RowIndices& group : held_out)
      add(sample(site, group, options.over_corrupted ? PromptsRun::Corrupted : PromptsRun::Clean));
    return plan_.means.add_distinct(with_key(plan_, MeanSource{.samples = samples,
                                                               .bins = {copy_pairs(population), options},
                                                               .small_own_group = small_own_group}));
  });
}

Index<Condition> PlanBuilder::add_condition(Index<Sample> sample, Intervention intervention,
                                            std::vector<Metric> metrics, Level level) {
  return plan_.conditions.add(with_key(plan_, Condition{.sample = sample,
                                                        .intervention = intervention,
                                                        .means = means(sample, intervention.fill, level),
                                                        .metrics = std::move(metrics),
                                                        .neurons = level == Level::Neuron}));
}

Index<Anchors> PlanBuilder::anchors(Index<Sample> sample, Intervention intervention, Level level) {
  const bool neurons = level == Level::Neuron;
  return memoized(anchors_, {sample, intervention.fill, intervention.fixes_circuit, neurons}, [&] {
    const Index<Condition> condition =
        add_condition(sample, intervention, job_.datasets[plan_.samples[sample].site.dataset].metrics, level);
    const auto add = [&](Anchor anchor) { return trial({.condition = condition, .circuit = anchor}); };
    return plan_.anchors.add({.condition = condition,
                              .clean = add(Anchor::Clean),
                              .corrupt = add(Anchor::Corrupted),
                              .empty = add(neurons ? Anchor::NoNeurons : Anchor::Empty),
                              .full = add(neurons ? Anchor::AllNeurons : Anchor::Full)});
  });
}

Index<Trial> PlanBuilder::trial(Trial trial) {
  if (plan_.trials.size() > kMaxTrials)
    throw InputError(std::format("the job evaluates more than the limit of {} circuits", kMaxTrials));
  return plan_.trials.add_distinct(with_key(plan_, std::move(trial)));
}

const ScoreFile* PlanBuilder::score_file(const Series& series) {
  const ScoreFile* file = &inputs_.score_files.at({series.site.model, series.circuit, series.level});
  if (plan_.corrections.contains(Correction::ListedEdgesOnly)) return file;
  const auto filled = [&] {
    Scores scores = file->scores;
    std::ranges::replace_if(scores.edges, is_unlisted, 0.0);
    return std::make_shared<const ScoreFile>(scores, key_of(scores));
  };
  return memoized(plan_.filled_score_files, file, filled).get();
}

// What a method does not read is the same for every job, so that it does not change the key.
TrainingSettings PlanBuilder::training_settings(const Series& series, const Size& size, int seed) const {
  const CircuitEntry& entry = plan_.entry_of(series);
  const MethodTraits& method = traits(entry.method);
  TrainingSettings settings = default_training(method.training.value(), series.level);
  settings.steps = entry.steps.value_or(settings.steps);
  settings.batch = entry.batch.value_or(settings.batch);
  settings.rate = entry.rate.value_or(settings.rate);
  settings.metric = method.minimises_kl ? Metric::Kl : job_.datasets[series.found_on->dataset].metric;
  if (method.has_batch) settings.seed = job_.seeds[seed];  // `acdc` draws nothing
  if (size.is_tau()) {
    settings.tau = size.tau();
  } else if (method.trains_each_size) {
    settings.members = size.count(plan_.members_of(series), entry.sizes_origin);
  }
  return settings;
}

Index<ScoreSource> PlanBuilder::scores(const Series& series, const Size& size, int seed,
                                       std::optional<Index<Sample>> discovery) {
  const CircuitEntry& entry = plan_.entry_of(series);
  const int model = series.site.model;
  const auto add = [&](const auto& origin) {
    return plan_.scores.add_distinct(with_key(plan_, {.graph = plan_.graph(model), .origin = origin}, entry));
  };
  switch (traits(entry.method).scores) {
    case ScoreKind::Attribution: {
      const Metric metric = job_.datasets[series.found_on->dataset].metric;
      return add(DiscoveredScores{.sample = *discovery,
                                  .attribution = attribution_of(entry, metric, series.level),
                                  .means = means(*discovery, entry.against, series.level)});
    }
    case ScoreKind::Trained: {
      const TrainingSettings settings = training_settings(series, size, seed);
      const bool leaves_no_choice = entry.method == Method::EdgePruning &&
                                    (settings.members == 0 || settings.members == plan_.members_of(series));
      return leaves_no_choice ? add(EqualScores()) : add(TrainedScores{*discovery, settings});
    }
    case ScoreKind::Imported:
      return add(score_file(series));
    case ScoreKind::Magnitude:
      return add(MagnitudeScores{model});
    case ScoreKind::Random:
      return add(RandomScores{.seed = job_.seeds[seed], .neurons = series.level == Level::Neuron});
    case ScoreKind::None:
      break;
  }
  throw std::logic_error("a `file` circuit has no scores");
}

const std::vector<double>* PlanBuilder::probe_values(Index<Trial> probe, int metric) const {
  const auto found = plan_.probe_values.find(plan_.trials[probe].key);
  return found == plan_.probe_values.end() ? nullptr : &found->second[metric];
}

}  // namespace circuitsweep
