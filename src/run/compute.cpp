#include "run/compute.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <limits>
#include <stdexcept>

#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

// Bounds each block's partial sum, because whether a running total overflows would depend on the order.
PartialSum check_range(PartialSum partial, const Plan& plan, const SumLayout& layout) {
  std::int64_t blocks = 0;
  for (const Index<Sample> sample : layout.samples) blocks += std::ssize(plan.samples[sample].blocks);
  const std::int64_t limit = std::numeric_limits<std::int64_t>::max() / blocks;
  if (std::ranges::any_of(partial.values,
                          [&](std::int64_t value) { return value > limit || value < -limit; }))
    throw NumericError("a sum over blocks is too large for its fixed-point format");
  return partial;
}

// Where a unit's pair is in its file, as in "pairs.csv, line 7".
std::string origin_of(const Plan& plan, const SumLayout& layout, const Unit& unit, std::size_t pair) {
  const Index<Sample> holder = *std::ranges::find_if(layout.samples, [&](Index<Sample> sample) {
    return std::ranges::contains(plan.samples[sample].blocks, unit.block, &Sample::BlockPositions::block);
  });
  const Sample& sample = plan.samples[holder];
  return row_origin(plan.inputs->datasets[sample.site.dataset], sample.rows[unit.positions[pair]]);
}

bool is_finite(const std::vector<Measured>& columns, std::size_t pair) {
  return std::ranges::all_of(columns,
                             [&](const Measured& column) { return std::isfinite(column.values[pair]); });
}

}  // namespace

RoundComputer::RoundComputer(const Plan& plan, const Work& work, Worker& worker)
    : plan_(plan), work_(work), worker_(worker), circuits_(plan, [this](Index<ScoreSource> source) {
        return plan_.scores[source].is_stored() ? make_scores(plan_, source, table(source))
                                                : make_scores(plan_, source, {});
      }) {}

PartialSum RoundComputer::compute(const Unit& unit) {
  if (const auto source = work_.local_means(unit.sum)) compute_local_means(*source);
  const Reference reference = worker_.reference(unit.block);
  Engine& engine = worker_.engine(plan_.blocks[unit.block].model);
  if (const auto* batch = std::get_if<Index<Batch>>(&unit.sum))
    return evaluate(work_.batch(*batch), unit, engine, reference);
  try {
    return sum_of_pairs(unit, engine, reference);
  } catch (const NumericError&) {
    // The pair to blame is the first that fails by itself.
    for (const auto [index, pair] : std::views::enumerate(plan_.blocks[unit.block].pairs_to_run())) {
      try {
        sum_of_pairs(unit, engine, engine.run_reference({&pair, 1}));
      } catch (const NumericError& error) {
        throw NumericError(
            std::format("{} at {}", error.what(), origin_of(plan_, work_.layout(unit.sum), unit, index)));
      }
    }
    throw;
  }
}

// For a unit of scores or of means.
PartialSum RoundComputer::sum_of_pairs(const Unit& unit, Engine& engine, const Reference& reference) {
  if (const auto* source = std::get_if<Index<ScoreSource>>(&unit.sum)) {
    return check_range(attribute(*plan_.scores[*source].discovered(), unit, engine, reference), plan_,
                       work_.layout(unit.sum));
  }
  auto [bins, values] =
      engine.partial_means(reference, plan_.means[std::get<Index<MeanSource>>(unit.sum)].bins);
  return check_range({std::move(bins), std::move(values)}, plan_, work_.layout(unit.sum));
}

PartialSum RoundComputer::attribute(const DiscoveredScores& source, const Unit& unit, Engine& engine,
                                    const Reference& reference) {
  if (const std::string* failure = failure_of(source.means)) throw std::runtime_error(*failure);
  // No round computes the means behind scores that were stored when the run began.
  if (source.means && !means_.contains(*source.means))
    throw std::runtime_error("stored scores were lost during the run");
  std::vector<std::int64_t> scores =
      engine.attribute(reference, *work_.attribution(unit), plan_.samples[source.sample].pairs.size(),
                       source.means ? &means(*source.means) : nullptr);
  if (!source.is_exact()) return {.rows = {0}, .values = std::move(scores)};
  PartialSum partial;
  for (const auto [entry, score] : std::views::enumerate(scores)) {
    if (score == 0) continue;
    partial.rows.push_back(entry);
    partial.values.push_back(score);
  }
  return partial;
}

PartialSum RoundComputer::evaluate(const Batch& batch, const Unit& unit, Engine& engine,
                                   const Reference& reference) {
  std::vector<Measured> columns = measure(batch, unit, engine, reference);
  // Prompts that start alike share rows, through which one pair's NaN can reach the others. Each such pair
  // runs again by itself, so that only those at fault keep their NaN.
  const Block& block = plan_.blocks[unit.block];
  for (std::size_t pair = 0; pair < block.pairs.size(); ++pair) {
    if (is_finite(columns, pair)) continue;
    const auto alone = measure(batch, unit, engine, engine.run_reference({block.pairs[pair], 1}));
    for (const auto [column, again] : std::views::zip(columns, alone)) {
      if (!std::isfinite(column.values[pair])) column.values[pair] = again.values.front();
    }
  }
  PartialSum partial = encode_examples(columns, unit.positions);
  if (unit.ordinal == 0)
    append_counts(partial, columns, plan_.samples[plan_.conditions[batch.condition].sample].pairs.size());
  return partial;
}

// A column for each trial and metric. Only a batch's first unit counts the circuits' nodes and edges.
std::vector<Measured> RoundComputer::measure(const Batch& batch, const Unit& unit, Engine& engine,
                                             const Reference& reference) {
  if (batch.slices) return measure_slices(batch, engine, reference);
  const Condition& condition = plan_.conditions[batch.condition];
  const Sample& sample = plan_.samples[condition.sample];
  std::vector<Circuit> circuits;        // the distinct circuits of the trials
  std::vector<std::size_t> circuit_of;  // by trial
  for (const Index<Trial> index : batch.trials) {
    const Trial& trial = plan_.trials[index];
    Circuit circuit =
        failure_behind(trial) ? Circuit::empty(plan_.graph(sample.site.model)) : circuits_.of(trial);
    circuit_of.push_back(std::ranges::find(circuits, circuit) - circuits.begin());
    if (circuit_of.back() == circuits.size()) circuits.push_back(std::move(circuit));
  }
  const Means* fill = nullptr;
  if (condition.means) fill = work_.local_means(unit.sum) ? &local_means_->second : &means(*condition.means);
  const std::vector<MetricValues> results =
      engine.evaluate(reference, circuits, condition.intervention, condition.metrics, fill);

  const bool adds_counts = unit.ordinal == 0;
  std::vector<Measured> columns;
  for (const auto [trial, circuit] : std::views::zip(batch.trials, circuit_of)) {
    MetricValues metrics = results[circuit];
    if (plan_.trials[trial].is(Anchor::Clean)) metrics = engine.clean_metrics(reference, condition.metrics);
    if (plan_.trials[trial].is(Anchor::Corrupted))
      metrics = engine.corrupted_metrics(reference, condition.metrics);
    const std::size_t nodes = adds_counts ? count_nodes(circuits[circuit]) : 0;
    const std::size_t edges =
        adds_counts ? (condition.neurons ? count_neurons : count_edges)(circuits[circuit]) : 0;
    for (std::vector<double>& values : metrics) columns.push_back({std::move(values), nodes, edges});
  }
  return columns;
}

// The engine gets the whole group even if the batch has only some of it, so that the bits are always the
// same.
std::vector<Measured> RoundComputer::measure_slices(const Batch& batch, Engine& engine,
                                                    const Reference& reference) const {
  std::vector<MetricValues> results = engine.patch_slices(
      reference, plan_.slice_groups[batch.slices.value()].slices, plan_.conditions[batch.condition].metrics);
  std::vector<Measured> columns;
  for (const Index<Trial> trial : batch.trials) {
    for (std::vector<double>& values : results[plan_.trials[trial].slice()->place])
      columns.push_back({.values = std::move(values)});
  }
  return columns;
}

std::vector<std::int64_t>& RoundComputer::table(Sum sum) {
  if (const auto* source = std::get_if<Index<MeanSource>>(&sum)) return means(*source).values;
  return tables_.try_emplace(sum, work_.layout(sum).bytes() / sizeof(std::int64_t)).first->second;
}

Means RoundComputer::zero_means(Index<MeanSource> source) const {
  const Sample& rows = plan_.samples[plan_.means[source].samples.front()];
  return {plan_.means[source].bins, plan_.architecture(rows.site.model)};
}

Means& RoundComputer::means(Index<MeanSource> source) {
  if (!means_.contains(source)) means_.emplace(source, zero_means(source));
  return means_.at(source);
}

// Adds up the same whole numbers as the ranks would together, so the results are the same.
void RoundComputer::compute_local_means(Index<MeanSource> source) {
  if (local_means_ && local_means_->first == source) return;
  if (const std::string* failure = failure_of(source)) throw std::runtime_error(*failure);
  local_means_.reset();
  Means total = zero_means(source);
  for (const Unit& unit : work_.units(source)) compute(unit).add_to(total.values);
  local_means_.emplace(source, std::move(total));
}

const std::string* RoundComputer::failure_of(std::optional<Sum> sum) const {
  return sum && failures.contains(*sum) ? &failures.at(*sum) : nullptr;
}

const std::string* RoundComputer::failure_behind(const Trial& trial) const {
  if (trial.is_unpatched()) return nullptr;
  const std::string* failure = failure_of(trial.scores());
  return failure ? failure : failure_of(plan_.conditions[trial.condition].means);
}

}  // namespace circuitsweep
