
#include <algorithm>
#include <format>
#include <utility>

#include "base/hash.h"
#include "base/text.h"
#include "circuit/variants.h"
#include "circuitsweep/error.h"
#include "plan/plan_builder.h"

namespace circuitsweep {
namespace {

using Method = CircuitEntry::Method;

void check_positions(const Inputs& inputs, Site site, const CircuitEntry& entry, const Circuit& circuit) {
  const Dataset& dataset = inputs.datasets[site.dataset];
  const auto pairs = std::span(inputs.encoded.at({site.model, site.dataset}).pairs).first(dataset.main_rows);
  for (const auto& [node, names] : circuit.positions()) {
    for (const std::string& name : names) {
      const auto lacking = std::ranges::find_if(
          pairs, [&](const std::optional<Pair>& pair) { return pair && !pair->positions.contains(name); });
      if (lacking == pairs.end()) continue;
      throw InputError(std::format("{}: has no position {}, to which {} limits {}",
                                   row_origin(dataset, lacking - pairs.begin()), quote(name),
                                   entry.path.string(), node_name(circuit.graph(), node)));
    }
  }
}

// A circuit found on one model passes over those of another graph, unless the job chose its models.
bool fits(const Plan& plan, const CircuitEntry& circuit, Site site, Site home) {
  const Graph here = Graph::of(plan.architecture(site.model));
  const Graph there = Graph::of(plan.architecture(home.model));
  const Job& job = plan.job();
  if (here == there || circuit.models.size() == job.models.size()) return here == there;
  throw InputError(std::format(
      "{}: found_on: {} has {}, so its circuit does not fit {}, which has {}{}", circuit.origin,
      quote(job.models[home.model].name), describe(there), quote(job.models[site.model].name), describe(here),
      here.parallel_block == there.parallel_block ? "" : " and another kind of block"));
}

// Adds the cells of one family.
class FamilyPlanner {
 public:
  FamilyPlanner(Plan& plan, PlanBuilder& builder, const CellFamily& family)
      : plan_(plan),
        builder_(builder),
        job_(plan.job()),
        family_(family),
        circuit_(job_.circuits[family.circuit]),
        metrics_(job_.datasets[family.dataset].metrics) {}

  void add_cells() {
    Cell cell{.family = static_cast<int>(plan_.families.size())};
    plan_.families.push_back(family_);
    for (int seed = 0; seed < family_.seeds; ++seed) origins_.push_back(origin(seed));
    for (cell.size = 0; cell.size < family_.sizes; ++cell.size) {
      for (cell.seed = 0; cell.seed < family_.seeds; ++cell.seed) {
        for (cell.intervention = 0; cell.intervention < std::ssize(job_.interventions); ++cell.intervention) {
          for (cell.metric = 0; cell.metric < std::ssize(metrics_); ++cell.metric) add_cell(cell);
        }
      }
    }
  }

 private:
  // Where one seed's circuits come from.
  struct Origin {
    Trial trial;  // without a condition or a size; left as it starts where there is no circuit
    DrawnRows discovery;
  };

  Origin origin(int seed) {
    Origin origin;
    if (circuit_.method == Method::File) {
      origin.trial.kind = Trial::Kind::Fixed;
      origin.trial.fixed = &plan_.inputs->fixed.at({family_.model, family_.circuit});
      if (seed == 0) check_positions(*plan_.inputs, family_.site(), circuit_, *origin.trial.fixed);
      return origin;
    }
    if (family_.home) {
      origin.discovery = builder_.rows(*family_.home, Purpose::Discover, seed);
      // `eap` takes the gradient at the clean run, where that of `kl` is zero.
      if (circuit_.method == Method::Eap && job_.datasets[family_.home->dataset].metric == Metric::Kl) {
        if (origin.discovery.doubts.obstacle != Obstacle::Pending)
          origin.discovery.doubts = {Obstacle::NoSignal};
        return origin;
      }
      if (is_final(origin.discovery.doubts.obstacle)) return origin;
    }
    origin.trial = {.kind = Trial::Kind::Ranked,
                    .scores = builder_.scores(family_.circuit, family_.model, family_.level, seed,
                                              origin.discovery.sample),
                    .level = family_.level,
                    .ranking = family_.ranking.value_or(Ranking::Absolute)};
    return origin;
  }

  static bool is_final(Obstacle obstacle) {
    return obstacle != Obstacle::None && obstacle != Obstacle::Pending;
  }

  void add_cell(Cell cell) {
    const Origin& origin = origins_[cell.seed];
    const bool searched = plan_.is_smallest(cell);
    const DrawnRows& evaluated = builder_.rows(family_.site(), Purpose::Evaluate, cell.seed);
    cell.baseline = builder_.baseline(evaluated.sample, job_.interventions[cell.intervention]);
    Doubts doubts;
    if (circuit_.is_discovered() || searched) {
      cell.discovery = origin.discovery.sample;
      doubts = origin.discovery.doubts;
    }
    Trial trial = origin.trial;
    trial.condition = plan_.baselines[cell.baseline].condition;
    if (trial.kind == Trial::Kind::Ranked) {
      const ChosenSize size = size_of(cell);
      trial.count = size.count;
      if (doubts.obstacle == Obstacle::None) doubts = size.doubts;
    }
    doubts.add(evaluated.doubts);
    cell.obstacle = doubts.obstacle;
    if (!is_final(cell.obstacle)) add_trials(cell, trial, std::move(doubts.probes));
    plan_.cells.push_back(cell);
  }

  ChosenSize size_of(const Cell& cell) {
    const Origin& origin = origins_[cell.seed];
    if (!plan_.is_smallest(cell)) {
      const std::size_t members = member_count(Graph::of(plan_.architecture(family_.model)), family_.level);
      return {circuit_.sizes[cell.size].count(members, circuit_.sizes_origin)};
    }
    const int rows = origin.discovery.sample;
    return builder_.smallest_size(
        origin.trial, builder_.baseline(rows, job_.interventions[cell.intervention]),
        job_.datasets[plan_.samples[rows].dataset].nearest_metric(metrics_[cell.metric]));
  }

  void add_trials(Cell& cell, const Trial& trial, std::vector<int> probes) {
    Extras extras{.probes = std::move(probes)};
    (cell.is_pending() ? extras.forecast : cell.raw) = builder_.trial(trial);
    for (int draw = 0; draw < circuit_.random_circuits; ++draw) {
      Trial random = trial;
      random.random = Hasher().add("random circuit").add(job_.seeds[cell.seed]).add(draw).seed();
      extras.random.push_back(builder_.trial(std::move(random)));
    }
    for (std::size_t member = 0, members = tested_members(cell, trial); member < members; ++member) {
      Trial smaller = trial;
      smaller.without = member;
      extras.without.push_back(builder_.trial(std::move(smaller)));
    }
    if (!cell.is_pending() && extras.random.empty() && extras.without.empty()) return;
    cell.extras = static_cast<int>(plan_.extras.size());
    plan_.extras.push_back(std::move(extras));
  }

  // Of a ranked circuit, before pruning. A searched size is known too late to refuse the job.
  std::size_t tested_members(const Cell& cell, const Trial& trial) const {
    if (!circuit_.minimality) return 0;
    const std::size_t members = trial.fixed ? members_of(*trial.fixed).size() : trial.count;
    if (members <= kMaxMinimalityMembers) return members;
    if (plan_.is_smallest(cell)) return 0;
    throw InputError(std::format("{}: minimality: {} has a circuit of {} members, and the limit is {}{}",
                                 circuit_.origin, quote(circuit_.name), members, kMaxMinimalityMembers,
                                 trial.fixed ? "" : "; give it smaller `sizes` of its own"));
  }

  Plan& plan_;
  PlanBuilder& builder_;
  const Job& job_;
  CellFamily family_;
  const CircuitEntry& circuit_;
  const std::vector<Metric>& metrics_;
  std::vector<Origin> origins_;  // by seed
};

// Adds a family for each level and ranking.
void add_families(Plan& plan, PlanBuilder& builder, CellFamily family) {
  const CircuitEntry& circuit = plan.job().circuits[family.circuit];
  const auto add = [&] {
    family.first_cell = plan.cells.size();
    FamilyPlanner(plan, builder, family).add_cells();
  };
  if (circuit.method == Method::File) {
    family.level = plan.inputs->fixed.at({family.model, family.circuit}).level();
    add();
    return;
  }
  family.sizes = static_cast<int>(circuit.sizes.size());
  for (const Level level : circuit.levels) {
    for (const Ranking ranking : plan.job().rankings) {
      family.level = level;
      family.ranking = ranking;
      add();
    }
  }
}

Plan plan_seeds(std::shared_ptr<const Inputs> inputs, Findings findings, std::size_t seeds) {
  Plan plan{.inputs = std::move(inputs), .findings = std::move(findings)};
  const Job& job = plan.job();
  PlanBuilder builder(plan);
  for (const auto& [indices, encoded] : plan.inputs->encoded) {
    const Site site{indices.first, indices.second};
    CellFamily family{
        .model = site.model,
        .dataset = site.dataset,
        .seeds = static_cast<int>(seeds),
        .variants = static_cast<int>(job.interventions.size() * job.datasets[site.dataset].metrics.size())};
    for (family.circuit = 0; family.circuit < std::ssize(job.circuits); ++family.circuit) {
      const CircuitEntry& circuit = job.circuits[family.circuit];
      for (const std::optional<Site>& home : homes_of(job, circuit, site)) {
        family.home = home;
        if (fits(plan, circuit, site, home.value_or(site))) add_families(plan, builder, family);
      }
    }
  }
  return plan;
}

}  // namespace

Plan make_plan(std::shared_ptr<const Inputs> inputs, Findings findings) {
  const std::size_t seeds = inputs->job.seeds.size();
  return plan_seeds(std::move(inputs), std::move(findings), seeds);
}

void check_plan(std::shared_ptr<const Inputs> inputs) { plan_seeds(std::move(inputs), {}, 1); }

}  // namespace circuitsweep
