#include "run/compute.h"

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "circuitsweep/error.h"
#include "plan/match.h"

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

}  // namespace

RoundComputer::RoundComputer(const Plan& plan, const Work& work, Worker& worker)
    : plan_(plan), work_(work), worker_(worker), circuits_(plan, [this](Index<ScoreSource> source) {
        return plan_.scores[source].discovered() ? make_scores(plan_, source, table(source))
                                                 : make_scores(plan_, source, {});
      }) {}

PartialSum RoundComputer::compute(const Unit& unit) {
  if (const auto source = work_.local_means(unit.sum)) compute_local_means(*source);
  const Reference reference = worker_.reference(unit.block);
  Engine& engine = worker_.engine(plan_.blocks[unit.block].model);
  return match(
      unit.sum, [&](Index<Batch> batch) { return evaluate(work_.batch(batch), unit, engine, reference); },
      [&](Index<ScoreSource> source) {
        return check_range(attribute(*plan_.scores[source].discovered(), unit, engine, reference), plan_,
                           work_.layout(source));
      },
      [&](Index<MeanSource> source) {
        auto [bins, values] = engine.partial_means(reference, plan_.means[source].bins);
        return check_range({std::move(bins), std::move(values)}, plan_, work_.layout(source));
      });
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
    const std::size_t edges = adds_counts ? count_edges(circuits[circuit]) : 0;
    for (std::vector<double>& values : metrics) columns.push_back({std::move(values), nodes, edges});
  }
  PartialSum partial = encode_examples(columns, unit.positions);
  if (adds_counts) append_counts(partial, columns, sample.pairs.size());
  return partial;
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
