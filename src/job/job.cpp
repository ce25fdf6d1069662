#include "job/job.h"

#include <cmath>
#include <format>
#include <functional>
#include <limits>

#include "base/files.h"
#include "circuitsweep/error.h"
#include "job/entries.h"

namespace circuitsweep {
namespace {

using Kind = Setting::Kind;
using Method = CircuitEntry::Method;

constexpr std::size_t kMaxEntries = 1000;  // models, and datasets
constexpr std::size_t kMaxExamples = 100'000'000;

// The key that a bare word in one of the three lists of entries stands for.
std::string_view implied_key(const Setting& entry) {
  if (entry.key == "circuits") return "method";
  return entry.key == "datasets" && entry.scalar.find_first_of("./$") == std::string::npos ? "task" : "path";
}

// Makes `models`, `datasets` and `circuits` lists of maps, so that --set and the readers see one form.
void spell_out(Setting& job) {
  const auto wrap = [](Setting& setting, Kind kind) {
    setting = {.kind = kind,
               .key = setting.key,
               .children = {setting},
               .source = setting.source,
               .line = setting.line};
  };
  if (!job.find("circuits")) {
    job.children.push_back({.kind = Kind::Text, .key = "circuits", .scalar = "eap-ig", .source = job.source});
  }
  for (Setting& axis : job.children) {
    if (axis.key != "models" && axis.key != "datasets" && axis.key != "circuits") continue;
    if (axis.kind != Kind::List) wrap(axis, Kind::List);
    for (Setting& entry : axis.children) {
      if (entry.kind != Kind::Text) continue;
      wrap(entry, Kind::Map);
      entry.children[0].key = implied_key(entry.children[0]);
    }
  }
}

template <class Read>
auto read_entries(const Setting& axis, std::size_t limit, const Read& read) {
  if (axis.items().size() > limit) axis.fail(std::format("more than the limit of {} entries", limit));
  std::vector<decltype(read(axis))> entries;
  std::set<std::string> names;
  for (const Setting& item : axis.items()) {
    entries.push_back(read(item));
    if (!names.insert(entries.back().name).second) {
      item.fail(
          std::format(R"(two entries are named {}; give one another "name")", quote(entries.back().name)));
    }
  }
  return entries;
}

Examples read_examples(const Setting& setting) {
  if (setting.kind == Kind::Text) {
    if (setting.scalar != "all")
      setting.fail("expected `all`, or counts as in {discover: 100, evaluate: 256}");
    return {.all = true};
  }
  setting.allow_keys({"discover", "evaluate"});
  Examples examples;
  if (const Setting* count = setting.find("discover")) examples.discover = count->integer(0, kMaxExamples);
  if (const Setting* count = setting.find("evaluate")) examples.evaluate = count->integer(1, kMaxExamples);
  return examples;
}

std::optional<CacheSettings> read_cache(const Setting& setting) {
  if (setting.kind == Kind::Text) {
    // A YAML 1.1 tool that rewrites the job turns `off` into `false`.
    if (setting.scalar == "off" || setting.scalar == "false") return std::nullopt;
    setting.fail("expected `off`, or a place as in {path: cache, limit: 50GB}");
  }
  setting.allow_keys({"path", "limit"});
  CacheSettings cache{.path = setting.at("path").path()};
  if (const Setting* limit = setting.find("limit")) cache.limit = limit->bytes();
  return cache;
}

// All but the three lists of entries, and the defaults that those take.
Job read_plain_keys(const Setting& root) {
  Job job{.examples_origin = root.origin()};
  if (const Setting* axis = root.find("rankings")) job.rankings = read_choices(*axis, kRankings);
  if (const Setting* axis = root.find("interventions"))
    job.interventions = read_choices(*axis, kInterventions);
  if (const Setting* axis = root.find("seeds")) {
    const auto seed = [](const Setting& item) {
      return item.integer(0, std::numeric_limits<std::int64_t>::max());
    };
    job.seeds = read_axis(*axis, seed, std::identity());
  }
  if (const Setting* examples = root.find("examples")) {
    job.examples = read_examples(*examples);
    job.examples_origin = examples->origin();
  }
  if (const Setting* threshold = root.find("threshold")) {
    job.threshold = threshold->number();
    job.default_threshold = false;
    if (std::abs(job.threshold) >= 10) threshold->fail("expected a fraction, such as 0.7, not a percentage");
  }
  if (const Setting* criterion = root.find("criterion")) job.criterion = read_choice(*criterion, kCriteria);
  if (const Setting* device = root.find("device")) job.device = read_choice(*device, kDevices);
  if (const Setting* cache = root.find("cache")) job.cache = read_cache(*cache);
  return job;
}

// A double, since the product of a job's axes may overflow an integer.
double cells_of(const Job& job, const CircuitEntry& circuit) {
  double cells = 0;
  for (int model = 0; model < std::ssize(job.models); ++model) {
    for (int dataset = 0; dataset < std::ssize(job.datasets); ++dataset) {
      cells += static_cast<double>(homes_of(job, circuit, {model, dataset}).size() *
                                   job.datasets[dataset].metrics.size());
    }
  }
  if (circuit.method != Method::File) {
    cells *= static_cast<double>(circuit.levels.size() * job.rankings.size() * circuit.sizes.size());
  }
  return cells * static_cast<double>(job.seeds.size() * job.interventions.size());
}

void check_home(const Job& job, const CircuitEntry& circuit, Site home) {
  const DatasetEntry& dataset = job.datasets[home.dataset];
  if (!dataset.applies_to(job.models[home.model])) {
    throw InputError(std::format("{}: found_on: the dataset {} is not one for the model {}", circuit.origin,
                                 quote(dataset.name), quote(job.models[home.model].name)));
  }
  if (circuit.is_discovered() && dataset.metric == Metric::Accuracy) {
    throw InputError(std::format(
        "{}: metric: accuracy has no gradient to drive {}; evaluate it with `metrics: [accuracy]`",
        dataset.origin, quote(circuit.name)));
  }
}

void check_discovery(const Job& job, const CircuitEntry& circuit) {
  if (!circuit.needs_discovery_rows()) return;
  if (!job.examples.all && job.examples.discover == 0) {
    throw InputError(std::format("{}: examples: {} needs at least 1 to discover on", job.examples_origin,
                                 quote(circuit.name)));
  }
  for (int model = 0; model < std::ssize(job.models); ++model) {
    for (int dataset = 0; dataset < std::ssize(job.datasets); ++dataset) {
      for (const std::optional<Site>& home : homes_of(job, circuit, {model, dataset})) {
        if (home) check_home(job, circuit, *home);
      }
    }
  }
}

std::vector<CircuitEntry> read_circuits(const Setting& root, const Job& job) {
  CircuitEntry defaults{.levels = {Level::Edge}, .sizes = Size::mib(), .sizes_origin = root.origin()};
  read_shared_keys(root, defaults);
  double total = 0;
  return read_entries(root.at("circuits"), kMaxCells, [&](const Setting& entry) {
    CircuitEntry circuit = read_circuit_entry(entry, job, defaults);
    check_discovery(job, circuit);
    const double cells = cells_of(job, circuit);
    if (cells == 0) {
      entry.fail(std::format("none of the datasets of {} applies to any of its models{}", quote(circuit.name),
                             std::ranges::any_of(job.datasets, &DatasetEntry::control)
                                 ? ", or all are controls, on which nothing is discovered"
                                 : ""));
    }
    total += cells * (1 + circuit.random_circuits);
    if (total > kMaxCells) root.fail(std::format("the job has more than the limit of {} cells", kMaxCells));
    return circuit;
  });
}

Job job_of(Setting root, std::span<const std::string> overrides) {
  root.line = 0;  // what is wrong with the whole job is on no one line
  if (root.kind != Kind::Map) root.fail("not a job, which has keys such as `models:` and `datasets:`");
  spell_out(root);
  for (const std::string& assignment : overrides) {
    apply_override(root, assignment);
    spell_out(root);
  }
  root.allow_keys({"models", "datasets", "circuits", "levels", "rankings", "sizes", "interventions", "seeds",
                   "examples", "random_circuits", "threshold", "criterion", "dtype", "device", "cache"});
  Job job = read_plain_keys(root);
  const Precision dtype =
      root.find("dtype") ? read_choice(root.at("dtype"), kPrecisions) : Precision::Float32;
  job.models = read_entries(root.at("models"), kMaxEntries,
                            [&](const Setting& entry) { return read_model_entry(entry, dtype); });
  job.datasets = read_entries(root.at("datasets"), kMaxEntries,
                              [&](const Setting& entry) { return read_dataset_entry(entry, job); });
  job.circuits = read_circuits(root, job);
  return job;
}

}  // namespace

bool DatasetEntry::applies_to(const ModelEntry& model) const { return models.contains(model.name); }

bool CircuitEntry::applies_to(const ModelEntry& model, const DatasetEntry& dataset) const {
  return models.contains(model.name) && datasets.contains(dataset.name) && dataset.applies_to(model);
}

int DatasetEntry::nearest_metric(Metric wanted) const {
  const auto found = std::ranges::find(metrics, wanted);
  return found == metrics.end() ? 0 : static_cast<int>(found - metrics.begin());
}

std::vector<Site> task_sites(const Job& job, const CircuitEntry& circuit, int model) {
  std::vector<Site> sites;
  for (int index = 0; index < std::ssize(job.datasets); ++index) {
    const DatasetEntry& dataset = job.datasets[index];
    if (!dataset.control && circuit.datasets.contains(dataset.name) && dataset.applies_to(job.models[model]))
      sites.push_back({model, index});
  }
  return sites;
}

std::vector<std::optional<Site>> homes_of(const Job& job, const CircuitEntry& circuit, Site site) {
  if (!circuit.applies_to(job.models[site.model], job.datasets[site.dataset])) return {};
  if (!circuit.needs_discovery_rows()) return {std::nullopt};
  const int model = circuit.found_model.value_or(site.model);
  if (circuit.found_dataset || !job.datasets[site.dataset].control)
    return {Site{model, circuit.found_dataset.value_or(site.dataset)}};
  const std::vector<Site> sites = task_sites(job, circuit, model);
  return {sites.begin(), sites.end()};
}

Job read_job(const std::filesystem::path& file, std::span<const std::string> overrides) {
  const std::string text = read_file(file, kMaxJobBytes);
  const auto folder = std::filesystem::canonical(std::filesystem::absolute(file).parent_path());
  return job_of(parse_yaml(text, {file.string(), folder}), overrides);
}

Job job_from_flags(const Json& keys, std::span<const std::string> overrides) {
  return job_of(setting_of(keys, {"the command line", std::filesystem::current_path()}), overrides);
}

Job job_from_json(const Json& resolved, std::string_view origin) {
  Json keys = resolved;
  const bool default_threshold = keys.is_object() && keys["default_threshold"] == true;
  if (keys.is_object()) keys.erase("default_threshold");
  Job job = job_of(setting_of(keys, {.name = std::string(origin)}), {});
  job.default_threshold = job.default_threshold || default_threshold;
  return job;
}

std::size_t count_cells(const Job& job) {
  double total = 0;
  for (const CircuitEntry& circuit : job.circuits) total += cells_of(job, circuit);
  return static_cast<std::size_t>(total);
}

}  // namespace circuitsweep
