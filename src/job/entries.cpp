#include "job/entries.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <vector>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kLongestName = 1024;
constexpr int kPathSteps = 5;
constexpr int kMaxPathSteps = 10'000;
constexpr int kFewestPruningSteps = 40;
constexpr double kDefaultTau = 0.01;

void complete_name(const Setting& map, std::string& name) {
  name = entry_name(map);
  if (name.empty() || name.size() > kLongestName ||
      std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
    map.fail(
        std::format("{} cannot be a name, which is one line of 1 to {} bytes", quote(name), kLongestName));
}

// An entry that chooses no models or datasets applies to all of them.
template <class Entry>
void complete_filter(Names& chosen, const std::vector<Entry>& entries) {
  if (chosen.empty()) chosen.insert_range(entries | std::views::transform(&Entry::name));
}

void complete_metrics(const Setting& map, DatasetEntry& dataset) {
  if (!map.has("metric")) dataset.metric = default_metric(dataset.spec.task);
  if (dataset.metrics.empty()) dataset.metrics = {dataset.metric};
  // A metric of whole answers that is listed first is not displaced by one that would cut the answers short.
  const bool whole_first =
      traits(dataset.metrics.front()).reads_whole_answers && !traits(dataset.metric).reads_whole_answers;
  if (!map.has("metric") && (whole_first || !std::ranges::contains(dataset.metrics, dataset.metric))) {
    const auto first =
        std::ranges::find_if(dataset.metrics, [](Metric each) { return traits(each).has_gradient; });
    if (first != dataset.metrics.end()) dataset.metric = *first;
    // The task's own metric could ask for incorrect answers, which `top1` does without.
    if (dataset.metrics == std::vector{Metric::Top1}) dataset.metric = Metric::LogProb;
  }
  set_needs(dataset.spec, dataset.read_metrics());
}

// The manifest then holds the defaults, so that `verify` repeats the training if a release changes them.
void complete_training(CircuitEntry& circuit) {
  const auto complete = [&]<class T>(std::optional<T>& value, T TrainingSettings::* field) {
    std::set<T> defaults;
    for (const Level level : circuit.levels)
      defaults.insert(default_training(traits(circuit.method).training.value(), level).*field);
    if (!value && defaults.size() == 1 && *defaults.begin() > 0) value = *defaults.begin();
  };
  complete(circuit.steps, &TrainingSettings::steps);
  complete(circuit.batch, &TrainingSettings::batch);
  complete(circuit.rate, &TrainingSettings::rate);
}

// A method that lacks one of the job's levels takes the others. It is an error if there are no others, or if
// the entry itself asks for that level.
void leave_out_level(const Setting& map, CircuitEntry& circuit, Level level, std::string_view refusal) {
  if (std::erase(circuit.levels, level) > 0 && (map.has("levels") || circuit.levels.empty()))
    map.fail(refusal);
}

void leave_out_neurons(const Setting& map, CircuitEntry& circuit) {
  const auto ranks_neurons = [](const MethodTraits& method) {
    return method.has_neurons && !method.name.empty();
  };
  leave_out_level(
      map, circuit, Level::Neuron,
      std::format(
          "{} has no neuron level; give it `levels: edge`, or use one of {}", traits(circuit.method).name,
          join(kMethods | std::views::filter(ranks_neurons) | std::views::transform(&MethodTraits::name),
               ", ")));
}

void complete_acdc(const Setting& map, CircuitEntry& circuit) {
  if (!map.has("tau")) circuit.sizes = {Size::of_tau(kDefaultTau)};
  leave_out_level(map, circuit, Level::Node,
                  "acdc removes edges, and has no node level; give it `levels: edge`");
  if (circuit.minimality) {
    map.at("minimality")
        .fail(
            "the size of acdc's circuit is not known in advance; `export` the circuit, and test it as a "
            "`file`");
  }
}

// The defaults and the limits that depend on the method.
void complete_method(const Setting& map, CircuitEntry& circuit) {
  if (circuit.is_attributed() && traits(circuit.method).has_steps)
    circuit.steps =
        map.has("steps") ? static_cast<int>(map.at("steps").integer(1, kMaxPathSteps)) : kPathSteps;
  if (!traits(circuit.method).has_neurons) leave_out_neurons(map, circuit);
  if (circuit.method == Method::Acdc) complete_acdc(map, circuit);
  if (circuit.is_trained()) complete_training(circuit);
  if (circuit.method == Method::EdgePruning && circuit.steps < kFewestPruningSteps) {
    map.at("steps").fail(std::format("edge-pruning needs at least {} steps, or its circuit is mostly chance",
                                     kFewestPruningSteps));
  }
  if (traits(circuit.method).trains_each_size && std::ranges::any_of(circuit.sizes, &Size::is_smallest)) {
    map.fail(std::format(
        "{} trains once for each size, and cannot search for the `smallest`; give it `sizes` of its own",
        traits(circuit.method).name));
  }
}

void check_discovery_site(const Job& job, const CircuitEntry& circuit, Site site) {
  const DatasetEntry& dataset = job.datasets[site.dataset];
  if (!dataset.applies_to(job.models[site.model])) {
    throw InputError(std::format("{}: found_on: the dataset {} is not one for the model {}", circuit.origin,
                                 quote(dataset.name), quote(job.models[site.model].name)));
  }
  if (circuit.is_discovered() && !traits(circuit.method).minimises_kl &&
      !traits(dataset.metric).has_gradient) {
    throw InputError(
        std::format("{0}: metric: {1} has no gradient to drive {2}; evaluate it with `metrics: [{1}]`",
                    dataset.origin, traits(dataset.metric).name, quote(circuit.name)));
  }
}

void check_discovery(const Job& job, const CircuitEntry& circuit) {
  if (!circuit.needs_discovery_rows()) return;
  if (!job.examples.all && job.examples.discover == 0) {
    throw InputError(std::format("{}: examples: {} needs at least 1 to discover on", job.examples_origin,
                                 quote(circuit.name)));
  }
  for (const Site site : all_sites(job)) {
    for (const std::optional<Site>& found_at : discovery_sites(job, circuit, site)) {
      if (found_at) check_discovery_site(job, circuit, *found_at);
    }
  }
}

}  // namespace

std::string entry_name(const Setting& map) {
  for (const std::string_view key : {"name", "task", "method"}) {
    if (map.has(key)) return map.at(key).text();
  }
  for (const std::string_view key : {"path", "scores", "file"}) {
    if (map.has(key)) return map.key == "models" ? map.at(key).text() : map.at(key).path().stem().string();
  }
  return {};
}

std::string short_folder_name(const std::filesystem::path& folder, const std::vector<std::string>& names) {
  std::string name;
  for (std::filesystem::path rest = folder; rest.has_relative_path(); rest = rest.parent_path()) {
    name = std::format("{}{}{}", rest.filename().string(), name.empty() ? "" : "/", name);
    const auto shares = [&](const std::string& other) { return ('/' + other).ends_with('/' + name); };
    if (std::ranges::count_if(names, shares) == 1) return name;
  }
  return "";
}

void complete_model(const Setting& map, ModelEntry& model, const Job& job) {
  if (!map.has("path")) map.fail(R"(needs a "path")");
  complete_name(map, model.name);
  if (!map.has("dtype")) model.dtype = job.defaults.dtype;
  model.origin = map.origin();
}

void complete_dataset(const Setting& map, DatasetEntry& dataset, const Job& job) {
  if (!map.has("task") && !map.has("path")) map.fail(R"(needs a "task" or a "path")");
  complete_name(map, dataset.name);
  dataset.spec.name = dataset.name;
  complete_filter(dataset.models, job.models);
  if (!map.has("misaligned")) dataset.spec.misaligned = default_misaligned(dataset.spec.task);
  complete_metrics(map, dataset);
  dataset.origin = map.origin();
}

void complete_circuit(const Setting& map, CircuitEntry& circuit, const Job& job) {
  if (std::ranges::count(std::array{map.has("method"), map.has("scores"), map.has("file")}, true) != 1)
    map.fail(R"(needs exactly one of "method", "scores" and "file")");
  complete_name(map, circuit.name);
  if (!circuit.path.empty() && job.models.size() > 1 && !map.has("models")) {
    map.fail(std::format(R"({} was made for one model, and the job has several: say which with "models")",
                         quote(circuit.name)));
  }
  complete_filter(circuit.models, job.models);
  complete_filter(circuit.datasets, job.datasets);
  if (!map.has("random_circuits")) circuit.random_circuits = job.defaults.random_circuits;
  if (circuit.method != Method::File) {
    if (circuit.levels.empty()) circuit.levels = job.defaults.levels;
    if (circuit.sizes.empty()) circuit.sizes = job.defaults.sizes;
    circuit.sizes_origin = map.has("sizes") ? map.at("sizes").origin() : job.sizes_origin;
  }
  complete_method(map, circuit);
  circuit.origin = map.origin();
}

void check_found_on(const Setting& map, const CircuitEntry& circuit, const Job& job) {
  if (map.fields().empty()) map.fail(R"(needs a "model", a "dataset" or both)");
  if (circuit.found_dataset && job.datasets[*circuit.found_dataset].control)
    map.at("dataset").fail(kNotOnControls);
}

void check_has_cells(const Setting& map, const Job& job) {
  if (job.circuits.empty() && job.maps.empty())
    map.at("circuits").fail("the list is empty, which only a job with `maps` allows");
}

void add_cells(const Setting& circuits, const Job& job, const CircuitEntry& circuit, double& total) {
  check_discovery(job, circuit);
  const double cells = count_cells(job, circuit);
  if (cells == 0) {
    const bool has_controls = std::ranges::any_of(job.datasets, &DatasetEntry::control);
    throw InputError(std::format(
        "{}: circuits: none of the datasets of {} applies to any of its models{}", circuit.origin,
        quote(circuit.name), has_controls ? ", or all are controls, on which nothing is discovered" : ""));
  }
  total += cells * (1 + circuit.random_circuits);
  if (total > kMaxCells)
    throw InputError(
        std::format("{}: the job has more than the limit of {} cells", circuits.source->name, kMaxCells));
}

}  // namespace circuitsweep
