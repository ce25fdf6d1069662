#include <algorithm>
#include <format>
#include <utility>

#include "base/hash.h"
#include "base/text.h"
#include "circuit/variants.h"
#include "circuitsweep/error.h"
#include "plan/builder.h"
#include "plan/map_cells.h"

// make_plan, which walks the job's axes and adds a cell for each combination.
namespace circuitsweep {
namespace {

// Throws InputError if a row lacks a named position to which a `file` circuit limits a node.
void check_positions(const Inputs& inputs, Site site, const CircuitEntry& entry, const Circuit& circuit) {
  const Dataset& dataset = inputs.datasets[site.dataset];
  const auto pairs = std::span(inputs.encoded.at(site).pairs).first(dataset.main_rows);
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

// Whether the series' circuit was found on a model with the same graph and, at neuron level, with MLPs as
// wide. Any other model is skipped, but it is an error if the circuit's entry names that model.
bool graph_fits(const Plan& plan, const Series& series) {
  const Job& job = plan.job();
  const int finder = series.found_on.value_or(series.site).model;
  const Graph here = plan.graph(series.site.model);
  const Graph there = plan.graph(finder);
  const bool fits = here == there && (series.level != Level::Neuron || here.d_mlp == there.d_mlp);
  if (fits || plan.entry_of(series).models.size() == job.models.size()) return fits;
  const auto shape = [&](const Graph& graph) {
    return here == there ? std::format("{} neurons in each MLP", graph.d_mlp) : describe(graph);
  };
  throw InputError(std::format(
      "{}: found_on: {} has {}, so its circuit does not fit {}, which has {}{}", plan.entry_of(series).origin,
      quote(job.models[finder].name), shape(there), quote(job.models[series.site.model].name), shape(here),
      here.parallel_block == there.parallel_block ? "" : " and another kind of block"));
}

// These methods take their gradient at the clean run, where a metric that compares with the clean run is
// flat.
bool has_no_signal(Method method, Metric metric) {
  return (method == Method::Eap || method == Method::Relp || method == Method::Gim) &&
         traits(metric).needs_clean_logits;
}

bool rules_out_circuit(CellState state) { return state != CellState::Ready && state != CellState::Pending; }

// Adds one series and its cells.
class SeriesPlanner {
 public:
  SeriesPlanner(Plan& plan, PlanBuilder& builder, const Series& series)
      : plan_(plan), builder_(builder), series_(series), entry_(plan.entry_of(series)) {}

  void add_cells() {
    series_.first_cell = {plan_.cells.size()};
    Cell cell{.series = plan_.series.add(series_)};
    const int metrics = std::ssize(plan_.dataset_of(series_).metrics);
    for (cell.size = 0; cell.size < series_.sizes; ++cell.size) {
      if (cell.size == 0 || traits(entry_.method).trains_each_size) {
        by_seed_.clear();
        for (int seed = 0; seed < series_.seeds; ++seed) by_seed_.push_back(seed_circuit(cell.size, seed));
      }
      for (cell.seed = 0; cell.seed < series_.seeds; ++cell.seed) {
        for (cell.intervention = 0; cell.intervention < series_.variants / metrics; ++cell.intervention) {
          for (cell.metric = 0; cell.metric < metrics; ++cell.metric) add_cell(cell);
        }
      }
    }
  }

 private:
  // What the cells of one seed have in common, at one size or at all.
  struct SeedCircuit {
    Trial trial;  // without a condition or a count; left as the clean run if there is no circuit
    std::optional<Provisional<Index<Sample>>> discovery;
  };

  SeedCircuit seed_circuit(int size, int seed) {
    if (!series_.ranking)
      return {.trial = {.circuit = &plan_.inputs->circuit_files.at({series_.site.model, series_.circuit})}};
    SeedCircuit result;
    std::optional<Index<Sample>> rows;
    if (series_.found_on) {
      auto& discovery = result.discovery.emplace(builder_.rows(*series_.found_on, Purpose::Discover, seed));
      const bool no_signal =
          has_no_signal(entry_.method, plan_.job().datasets[series_.found_on->dataset].metric);
      if (no_signal && discovery.state != CellState::Pending) discovery.state = CellState::NoSignal;
      // A method that is not discovered needs these rows only for `smallest`, and still has its other sizes.
      if (entry_.is_discovered() && (no_signal || rules_out_circuit(discovery.state))) return result;
      rows = discovery.value;
    }
    result.trial.circuit = RankedCircuit{.scores = builder_.scores(series_, entry_.sizes[size], seed, rows),
                                         .level = series_.level,
                                         .ranking = *series_.ranking};
    return result;
  }

  void add_cell(Cell cell) {
    auto [trial, discovery] = by_seed_[cell.seed];
    const auto& evaluated = builder_.rows(series_.site, Purpose::Evaluate, cell.seed);
    cell.anchors = builder_.anchors(evaluated.value, plan_.intervention_of(cell), series_.level);
    trial.condition = plan_.anchors[cell.anchors].condition;

    // A cell is pending if any choice that it depends on is pending, because even a cell with no circuit must
    // report how many rows it has. Otherwise it takes the state of the first choice that is not Ready.
    ExtraTrials extras;
    const auto depend_on = [&](const auto& choice) {
      if (cell.state == CellState::Ready || choice.state == CellState::Pending) cell.state = choice.state;
      extras.probes.append_range(choice.probes);
    };
    if (entry_.is_discovered() || plan_.is_smallest(cell)) {
      cell.discovery = discovery->value;
      depend_on(*discovery);
    }
    if (auto* ranked = std::get_if<RankedCircuit>(&trial.circuit)) {
      const Provisional<std::size_t> size = size_of(cell, *ranked);
      ranked->count = size.value;
      if (cell.state == CellState::Ready) depend_on(size);  // a search starts once its rows are known
    }
    depend_on(evaluated);
    if (!rules_out_circuit(cell.state)) add_trials(cell, trial, std::move(extras));
    plan_.cells.add(cell);
  }

  Provisional<std::size_t> size_of(const Cell& cell, const RankedCircuit& ranked) {
    const Size& size = entry_.sizes[cell.size];
    if (size.is_tau()) return {plan_.members_of(series_)};
    if (size.is_listed()) return {size.count(plan_.members_of(series_), entry_.sizes_origin)};
    const Index<Anchors> anchors =
        builder_.anchors(*cell.discovery, plan_.intervention_of(cell), series_.level);
    const int metric = plan_.job().datasets[series_.found_on->dataset].nearest_metric(plan_.metric_of(cell));
    return builder_.smallest_size(ranked, plan_.anchors[anchors], metric);
  }

  void add_trials(Cell& cell, Trial trial, ExtraTrials extras) {
    if (cell.is_pending()) {
      extras.guess = builder_.trial(trial);
    } else {
      cell.raw = builder_.trial(trial);
    }
    for (int draw = 0; draw < entry_.random_circuits; ++draw) {
      trial.edit =
          RandomOfSameSize{Hasher().add("random circuit").add(plan_.job().seeds[cell.seed]).add(draw).seed()};
      extras.random.push_back(builder_.trial(trial));
    }
    for (const std::size_t position : std::views::iota(0UZ, minimality_members(cell, trial))) {
      trial.edit = WithoutMember{position};
      extras.without.push_back(builder_.trial(trial));
    }
    if (cell.is_pending() || !extras.random.empty() || !extras.without.empty())
      cell.extras = plan_.extras.add(std::move(extras));
  }

  // How many members `minimality` leaves out in turn. A ranked circuit's are counted before pruning. A size
  // that a search finds is known too late to refuse the job, so past the limit the test is skipped.
  std::size_t minimality_members(const Cell& cell, const Trial& trial) const {
    if (!entry_.minimality) return 0;
    const std::size_t members = trial.file() ? members_of(trial.file()->circuit).size() : trial.count();
    if (members <= kMaxMinimalityMembers) return members;
    if (plan_.is_smallest(cell)) return 0;
    throw InputError(std::format("{}: minimality: {} has a circuit of {} members, and the limit is {}{}",
                                 entry_.origin, quote(entry_.name), members, kMaxMinimalityMembers,
                                 trial.file() ? "" : "; give it smaller `sizes` of its own"));
  }

  Plan& plan_;
  PlanBuilder& builder_;
  Series series_;
  const CircuitEntry& entry_;
  std::vector<SeedCircuit> by_seed_;
};

// Adds one series for a `file` circuit, and otherwise one for each level and ranking.
void add_series(Plan& plan, PlanBuilder& builder, Series series) {
  const CircuitEntry& entry = plan.entry_of(series);
  if (entry.method == Method::File) {
    const Circuit& circuit = plan.inputs->circuit_files.at({series.site.model, series.circuit}).circuit;
    check_positions(*plan.inputs, series.site, entry, circuit);
    series.level = circuit.level();
    SeriesPlanner(plan, builder, series).add_cells();
    return;
  }
  series.sizes = std::ssize(entry.sizes);
  for (const auto [level, ranking] : std::views::cartesian_product(entry.levels, plan.job().rankings)) {
    series.level = level;
    series.ranking = ranking;
    if (graph_fits(plan, series)) SeriesPlanner(plan, builder, series).add_cells();
  }
}

Plan plan_first_seeds(Plan plan, int seeds) {
  const Job& job = plan.job();
  PlanBuilder builder(plan);
  for (const Site site : std::views::keys(plan.inputs->encoded)) {
    const int variants = std::ssize(job.interventions) * std::ssize(job.datasets[site.dataset].metrics);
    for (int circuit = 0; circuit < std::ssize(job.circuits); ++circuit) {
      for (const std::optional<Site>& found_on : discovery_sites(job, job.circuits[circuit], site)) {
        const Series series{
            .site = site, .circuit = circuit, .found_on = found_on, .seeds = seeds, .variants = variants};
        add_series(plan, builder, series);
      }
    }
  }
  add_map_cells(plan, builder, seeds);
  return plan;
}

}  // namespace

Plan make_plan(std::shared_ptr<const Inputs> inputs, ProbeValues probe_values, Corrections corrections) {
  const int seeds = std::ssize(inputs->job.seeds);
  return plan_first_seeds({.inputs = std::move(inputs),
                           .probe_values = std::move(probe_values),
                           .corrections = std::move(corrections)},
                          seeds);
}

void check_plan(std::shared_ptr<const Inputs> inputs) { plan_first_seeds({.inputs = std::move(inputs)}, 1); }

}  // namespace circuitsweep
