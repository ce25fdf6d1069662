#include "discover/acdc.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "circuit/select.h"
#include "circuitsweep/error.h"
#include "engine/quantize.h"
#include "engine/removal_sizes.h"

namespace circuitsweep {
namespace {

using PairGroups = std::vector<std::vector<Pair>>;

// Equal groups, in which prompts that start alike lie together. Their number is a power of two, which the
// usual numbers of ranks divide, unless each pair needs a group to itself.
PairGroups acdc_microbatches(const TrainingInputs& inputs) {
  if (!(inputs.settings.tau > 0))
    throw InputError(std::format("tau is {}, but must be positive", inputs.settings.tau));
  if (inputs.pairs.empty()) throw InputError("acdc needs at least one pair");
  const std::vector<std::size_t> order(
      std::from_range, split_into_blocks(inputs.model, inputs.device, inputs.pairs) | std::views::join);
  const engine::RemovalTuning tuning = engine::removal_tuning(inputs.device);
  const auto fits = [&](const std::vector<Pair>& group) {
    return group.size() == 1 || (std::ssize(group) <= tuning.block_pairs &&
                                 engine::removal_memory(inputs.model, inputs.device, group).fits);
  };
  for (std::size_t count = tuning.fewest_blocks;; count *= 2) {
    PairGroups groups(std::min(count, order.size()));
    for (std::size_t i = 0; i < order.size(); ++i)
      groups[i * groups.size() / order.size()].push_back(inputs.pairs[order[i]]);
    if (std::ranges::all_of(groups, fits)) return groups;
  }
}

// A step tests several edges into one destination, each on the guess that those before it will be removed.
// The guess is nearly always right. Where it is wrong, the later tests are thrown away, so the decisions are
// those of testing one edge at a time.
class Acdc final : public Training {
 public:
  explicit Acdc(const TrainingInputs& inputs)
      : graph_(Graph::of(inputs.model)),
        tau_(inputs.settings.tau),
        tuning_(engine::removal_tuning(inputs.device)),
        pairs_(inputs.pairs.size()),
        groups_(acdc_microbatches(inputs)),
        blocks_(groups_.size()),
        destination_(graph_.logits()),
        end_source_(graph_.sources()) {}

  bool finished() const override { return destination_ < 0; }
  int microbatches() const override { return static_cast<int>(groups_.size()); }
  std::size_t sum_size() const override { return finished() ? 0 : next_removals().count; }

  double fraction_done() const override {
    double waiting = end_source_;
    for (int index = 0; index < destination_; ++index) waiting += graph_.reach(index);
    return 1 - waiting / static_cast<double>(graph_.edges());
  }

  void add_microbatch(int microbatch, Engine& engine, std::span<std::int64_t> sum) override {
    RemovalBlock& block = blocks_.at(microbatch);
    if (block == nullptr) block = engine.prepare_removals(engine.run_reference(groups_[microbatch]));
    const std::vector<double> losses = engine.measure_removals(block, circuit(), next_removals());
    for (const auto [total, loss] : std::views::zip(sum, losses))
      total += engine::quantize(loss / static_cast<double>(pairs_), kScoreQuantum, "the loss of acdc");
  }

  void advance(std::span<const std::int64_t> sum) override {
    for (const std::int64_t loss : sum) {
      ++tested_;
      --end_source_;
      if (static_cast<double>(loss - loss_) * kScoreQuantum >= tau_) {
        kept_[graph_.entry(end_source_, destination_)] = loss - loss_;
        break;
      }
      loss_ = loss;
    }
    if (end_source_ == 0) move_to_next_destination();
    // Of the ranks that share a training, one computes the first microbatch.
    if (finished() && blocks_.front() != nullptr)
      log_line(std::format("acdc: tau={} tested {} of {} edges", tau_, tested_, graph_.edges()));
  }

  std::vector<std::int64_t> checkpoint() const override {
    std::vector<std::int64_t> values{destination_, end_source_, loss_, tested_};
    for (const auto& [entry, rise] : kept_)
      values.insert(values.end(), {static_cast<std::int64_t>(entry), rise});
    return values;
  }

  void restore(std::span<const std::int64_t> checkpoint) override {
    constexpr std::size_t kHeader = 4;
    if (checkpoint.size() < kHeader || checkpoint.size() % 2 != 0)
      throw InputError("the checkpoint is not one of acdc");
    destination_ = static_cast<int>(checkpoint[0]);
    end_source_ = static_cast<int>(checkpoint[1]);
    loss_ = checkpoint[2];
    tested_ = checkpoint[3];
    kept_.clear();
    for (const auto edge : checkpoint.subspan(kHeader) | std::views::chunk(2)) kept_[edge[0]] = edge[1];
  }

  std::vector<std::int64_t> scores() const override {
    const Order order{.graph = graph_, .members = {std::from_range, std::views::keys(kept_)}};
    const Circuit pruned = top(order, kept_.size());
    std::vector<std::int64_t> scores(graph_.entries());
    for (const auto& [entry, rise] : kept_) scores.at(entry) = pruned.edges().at(entry) ? rise : 0;
    return scores;
  }

 private:
  // A step costs some c tests more than its k tests. If a share p of the edges is kept, it throws away about
  // p k / 2 of them. The sum of the two losses is least at k = √(2 c / p).
  Removals next_removals() const {
    constexpr double kTestsPerKeptAtFirst = 20;
    const auto group = static_cast<int>(groups_.front().size());  // no group is larger
    const double kept_share =
        static_cast<double>(kept_.size() + 1) / (static_cast<double>(tested_) + kTestsPerKeptAtFirst);
    const auto best = static_cast<int>(std::sqrt(2.0 * tuning_.call_streams / group / kept_share));
    const int most = std::clamp(best, 1, tuning_.streams / group);
    const int steps = (end_source_ + most - 1) / most;  // equal steps leave no short one for the end
    return {
        .destination = destination_, .end_source = end_source_, .count = (end_source_ + steps - 1) / steps};
  }

  // The edges that are kept, and those that are yet to be decided.
  Circuit circuit() const {
    std::vector<bool> edges(graph_.entries());
    for (const std::size_t entry : std::views::keys(kept_)) edges.at(entry) = true;
    for (int index = 0; index <= destination_; ++index) {
      const int end = index == destination_ ? end_source_ : graph_.reach(index);
      for (int source = 0; source < end; ++source) edges[graph_.entry(source, index)] = true;
    }
    return Circuit::of_edges(graph_, std::move(edges));
  }

  // All of a node's outgoing edges are decided before its incoming ones.
  bool has_outgoing_edge(int node) const {
    return kept_.lower_bound(graph_.entry(node, 0)) != kept_.lower_bound(graph_.entry(node + 1, 0));
  }

  void move_to_next_destination() {
    --destination_;
    while (!finished() && !has_outgoing_edge(graph_.node_of(destination_))) --destination_;
    end_source_ = finished() ? 0 : graph_.reach(destination_);
  }

  Graph graph_;
  double tau_;
  engine::RemovalTuning tuning_;
  std::size_t pairs_;
  PairGroups groups_;                 // by microbatch
  std::vector<RemovalBlock> blocks_;  // by microbatch; null until this rank computes the microbatch

  // The next edge to test leads from the source `end_source_` - 1 to `destination_`.
  int destination_;
  int end_source_;
  std::int64_t loss_ = 0;  // of the present circuit, in units of kScoreQuantum
  std::int64_t tested_ = 0;
  std::map<std::size_t, std::int64_t> kept_;  // by Graph::entry: the rise in the loss without that edge
};

}  // namespace

std::unique_ptr<Training> make_acdc(const TrainingInputs& inputs) { return std::make_unique<Acdc>(inputs); }

// The work depends on the share of the nodes that survive, which is known only afterwards. The guess here
// follows GPT-2 on `ioi` and `greater-than`. That share of the edges is tested, and a test reruns about a
// quarter of the survivors.
TrainingCost acdc_cost(const TrainingInputs& inputs) {
  const PairGroups groups = acdc_microbatches(inputs);
  const double surviving = std::min(1.0, 0.04 / std::cbrt(inputs.settings.tau));
  const double tests = surviving * static_cast<double>(Graph::of(inputs.model).edges());
  TrainingCost cost{.microbatches = static_cast<int>(groups.size())};
  std::size_t working_bytes = 0;
  for (const std::vector<Pair>& group : groups) {
    const BlockCost block = block_cost(inputs.model, inputs.device, group);
    const double readout =
        2.0 * inputs.model.d_model * inputs.model.vocab * static_cast<double>(group.size());
    cost.flops += block.reference_flops + tests * (readout + surviving * block.patching_flops.forward / 4);
    const engine::RemovalMemory memory = engine::removal_memory(inputs.model, inputs.device, group);
    cost.bytes += memory.kept_bytes;
    working_bytes = std::max(working_bytes, memory.working_bytes);
  }
  cost.bytes += working_bytes;
  return cost;
}

}  // namespace circuitsweep
