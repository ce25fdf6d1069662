#include "run/totals.h"

#include <algorithm>
#include <bit>
#include <format>
#include <limits>
#include <stdexcept>
#include <utility>

#include "circuit/variants.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

// Bounds each share, since whether a running sum overflows would depend on the order.
void check_range(const Share& share, std::size_t shares) {
  const std::int64_t limit = std::numeric_limits<std::int64_t>::max() / static_cast<std::int64_t>(shares);
  if (std::ranges::any_of(share, [&](std::int64_t value) { return value > limit || value < -limit; })) {
    throw NumericError("a sum over blocks is too large for its fixed-point format");
  }
}

std::size_t count_blocks(const Plan& plan, const SumLayout& layout) {
  std::size_t blocks = 0;
  for (const int sample : layout.samples) blocks += plan.samples[sample].pieces.size();
  return blocks;
}

}  // namespace

Means& Totals::means(int source) {
  const MeanSource& entry = plan_.means[source];
  const Architecture& model = plan_.architecture(plan_.samples[entry.samples.front()].model);
  return means_.try_emplace(source, entry.slots, model).first->second;
}

std::vector<std::int64_t>& Totals::values(Sum sum) {
  if (sum.kind == Sum::Kind::Means) return means(sum.source).values;
  return values_.try_emplace(sum, work_.layout(sum).bytes() / sizeof(std::int64_t)).first->second;
}

void Totals::add(const Unit& unit, const Share& share) {
  const std::size_t width = work_.layout(unit.sum).width;
  const std::size_t rows = share.size() / (width + 1);
  std::vector<std::int64_t>& total = values(unit.sum);
  for (std::size_t row = 0; row < rows; ++row) {
    const auto target = total.begin() + share[rows * width + row] * width;
    std::transform(target, target + width, share.begin() + row * width, target, std::plus());
  }
}

// The same whole numbers as the ranks' shares would add up to.
void Totals::make_own_means(int source, Worker& worker) {
  if (source == kNone || source == own_source_) return;
  if (const auto failure = failures.find({Sum::Kind::Means, source}); failure != failures.end())
    throw std::runtime_error(failure->second);
  own_source_ = kNone;
  own_means_.reset();
  Totals alone(plan_, work_);
  for (const Unit& unit : work_.units({Sum::Kind::Means, source}))
    alone.add(unit, alone.compute(unit, worker));
  own_means_ = std::move(alone.means(source));
  own_source_ = source;
}

const Means* Totals::means_for(Sum sum) {
  if (work_.own_means(sum) != kNone) return &own_means_.value();
  const int source = plan_.conditions[work_.batch(sum).condition].means;
  return source == kNone ? nullptr : &means(source);
}

Share Totals::compute(const Unit& unit, Worker& worker) {
  make_own_means(work_.own_means(unit.sum), worker);
  const Reference reference = worker.reference(unit.piece->block);
  Engine& engine = worker.engine(plan_.blocks[unit.piece->block].model);
  if (unit.sum.kind == Sum::Kind::Values) return evaluate(unit, engine, reference);

  MeanShare share = unit.sum.kind == Sum::Kind::Scores
                        ? attribute(unit, engine, reference)
                        : engine.mean_share(reference, plan_.means[unit.sum.source].slots);
  check_range(share.values, count_blocks(plan_, work_.layout(unit.sum)));
  share.values.reserve(share.values.size() + share.slots.size());
  share.values.insert(share.values.end(), share.slots.begin(), share.slots.end());
  return std::move(share.values);
}

MeanShare Totals::attribute(const Unit& unit, Engine& engine, const Reference& reference) {
  const ScoreSource& source = plan_.scores[unit.sum.source];
  if (source.means != kNone) {
    const auto failure = failures.find({Sum::Kind::Means, source.means});
    if (failure != failures.end()) throw std::runtime_error(failure->second);
    // No round makes the means of scores that were stored when the run began.
    if (!means_.contains(source.means)) throw std::runtime_error("stored scores were lost during the run");
  }
  std::vector<std::int64_t> scores =
      engine.attribute(reference, work_.attribution(unit), plan_.samples[source.sample].pairs.size(),
                       source.means == kNone ? nullptr : &means(source.means));
  if (!source.is_exact()) return {{0}, std::move(scores)};
  MeanShare share;
  for (std::int32_t entry = 0; entry < std::ssize(scores); ++entry) {
    if (scores[entry] == 0) continue;
    share.slots.push_back(entry);
    share.values.push_back(scores[entry]);
  }
  return share;
}

const std::string* Totals::failure_behind(const Trial& trial) const {
  if (trial.kind == Trial::Kind::Clean || trial.kind == Trial::Kind::Corrupted) return nullptr;
  auto found = failures.find({Sum::Kind::Scores, trial.scores});
  if (found == failures.end())
    found = failures.find({Sum::Kind::Means, plan_.conditions[trial.condition].means});
  return found == failures.end() ? nullptr : &found->second;
}

Circuit Totals::circuit(const Trial& trial, const Graph& graph) {
  if (failure_behind(trial)) return Circuit::empty(graph);
  if (trial.kind == Trial::Kind::Full) return Circuit::full(graph);
  if (trial.kind != Trial::Kind::Fixed && trial.kind != Trial::Kind::Ranked) return Circuit::empty(graph);
  Circuit whole = trial.fixed ? *trial.fixed : ranked_circuit(trial);
  if (trial.random) return random_like(whole, *trial.random);
  if (!trial.without) return whole;
  const std::vector<std::uint32_t> members = members_of(whole);
  return *trial.without < members.size() ? without_member(whole, members[*trial.without])
                                         : Circuit::empty(graph);
}

Circuit Totals::ranked_circuit(const Trial& trial) {
  const std::string key =
      std::format("{} {} {}", trial.scores, static_cast<int>(trial.level), static_cast<int>(trial.ranking));
  if (const Order* order = orders_.find(key)) return top(*order, trial.count);
  const ScoreSource& source = plan_.scores[trial.scores];
  const Share none;
  Order order =
      rank(make_scores(source, source.discovered() ? values({Sum::Kind::Scores, trial.scores}) : none),
           trial.level, trial.ranking);
  const std::size_t bytes = order.members.size() * sizeof(std::uint32_t);
  return top(orders_.insert(key, std::move(order), bytes), trial.count);
}

Share Totals::evaluate(const Unit& unit, Engine& engine, const Reference& reference) {
  const Batch& batch = work_.batch(unit.sum);
  const Condition& condition = plan_.conditions[batch.condition];
  const Graph graph = Graph::of(plan_.architecture(plan_.samples[condition.sample].model));
  std::vector<Circuit> circuits;    // distinct ones
  std::vector<std::size_t> chosen;  // for each trial
  for (const int trial : batch.trials) {
    Circuit wanted = circuit(plan_.trials[trial], graph);
    chosen.push_back(std::ranges::find(circuits, wanted) - circuits.begin());
    if (chosen.back() == circuits.size()) circuits.push_back(std::move(wanted));
  }
  const std::vector<MetricValues> results =
      engine.evaluate(reference, circuits, condition.intervention, condition.metrics, means_for(unit.sum));

  const SumLayout layout = work_.layout(unit.sum);
  const std::vector<std::int32_t>& places = unit.piece->places;
  const bool with_counts = unit.ordinal == 0;
  Share share((places.size() + (with_counts ? kCountRows : 0)) * layout.width);
  std::size_t column = 0;
  for (std::size_t i = 0; i < batch.trials.size(); ++i) {
    const Trial::Kind kind = plan_.trials[batch.trials[i]].kind;
    MetricValues metrics = results[chosen[i]];
    if (kind == Trial::Kind::Clean) metrics = engine.clean_metrics(reference, condition.metrics);
    if (kind == Trial::Kind::Corrupted) metrics = engine.corrupted_metrics(reference, condition.metrics);
    for (const std::vector<double>& examples : metrics) {
      const auto at = [&](std::size_t row) -> std::int64_t& { return share[row * layout.width + column]; };
      for (std::size_t row = 0; row < places.size(); ++row)
        at(row) = std::bit_cast<std::int64_t>(examples[row]);
      if (with_counts) {
        at(places.size()) = static_cast<std::int64_t>(count_nodes(circuits[chosen[i]]));
        at(places.size() + 1) = static_cast<std::int64_t>(count_edges(circuits[chosen[i]]));
      }
      ++column;
    }
  }
  share.insert(share.end(), places.begin(), places.end());
  for (std::size_t row = layout.rows - kCountRows; with_counts && row < layout.rows; ++row)
    share.push_back(static_cast<std::int64_t>(row));
  return share;
}

}  // namespace circuitsweep
