#include "job/job.h"

#include <map>

#include "base/files.h"
#include "job/entries.h"
#include "job/key_table.h"
#include "job/overrides.h"

namespace circuitsweep {
namespace {

// Names go into the tables and the report, which are shared, so a model is not named after the whole of an
// absolute path. These are the names of such models, by index.
std::map<std::size_t, std::string> short_model_names(const Setting& root) {
  std::vector<std::string> names;
  std::vector<std::size_t> absolute;
  for (const Setting& entry : root.at("models").children) {
    std::string& name = names.emplace_back();
    if (entry.has("name")) {
      name = entry.at("name").scalar;
    } else {
      name = entry.at("path").scalar;
      name.erase(name.find_last_not_of('/') + 1);
      if (name.starts_with('/')) absolute.push_back(names.size() - 1);
    }
  }
  std::map<std::size_t, std::string> shortened;
  for (const std::size_t model : absolute) {
    if (std::string name = short_folder_name(names[model], names); !name.empty())
      shortened[model] = std::move(name);
  }
  return shortened;
}

void rename_model(Job& job, ModelEntry& model, const std::string& name) {
  const auto rename = [&](Names& chosen) {
    if (chosen.erase(model.name) > 0) chosen.insert(name);
  };
  for (DatasetEntry& dataset : job.datasets) rename(dataset.models);
  for (CircuitEntry& circuit : job.circuits) rename(circuit.models);
  model.name = name;
}

Job job_of(Setting root, std::span<const std::string> overrides) {
  root.line = 0;  // a fault of the whole job is on no one line
  if (root.kind != Setting::Kind::Map)
    root.fail("not a job, which has keys such as `models:` and `datasets:`");
  spell_out(root);
  for (const std::string& assignment : overrides) {
    apply_override(root, assignment);
    spell_out(root);
  }
  use_names_as_sources(root);
  Job job = read_keys(root);
  for (const auto& [model, name] : short_model_names(root)) rename_model(job, job.models[model], name);
  return job;
}

}  // namespace

bool DatasetEntry::applies_to(const ModelEntry& model) const { return models.contains(model.name); }

bool CircuitEntry::applies_to(const ModelEntry& model, const DatasetEntry& dataset) const {
  return models.contains(model.name) && datasets.contains(dataset.name) && dataset.applies_to(model);
}

std::vector<Metric> DatasetEntry::read_metrics() const {
  std::vector<Metric> read = metrics;
  read.push_back(metric);
  if (keep) read.push_back(*keep);
  return read;
}

int DatasetEntry::nearest_metric(Metric wanted) const {
  const auto found = std::ranges::find(metrics, wanted);
  return found == metrics.end() ? 0 : static_cast<int>(found - metrics.begin());
}

std::vector<Site> all_sites(const Job& job) {
  std::vector<Site> sites;
  for (int model = 0; model < std::ssize(job.models); ++model) {
    for (int dataset = 0; dataset < std::ssize(job.datasets); ++dataset) sites.push_back({model, dataset});
  }
  return sites;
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

std::vector<std::optional<Site>> discovery_sites(const Job& job, const CircuitEntry& circuit, Site site) {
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

double count_cells(const Job& job, const CircuitEntry& circuit) {
  double cells = 0;
  for (const Site site : all_sites(job))
    cells += static_cast<double>(discovery_sites(job, circuit, site).size() *
                                 job.datasets[site.dataset].metrics.size());
  if (circuit.method != Method::File)
    cells *= static_cast<double>(circuit.levels.size() * job.rankings.size() * circuit.sizes.size());
  return cells * static_cast<double>(job.seeds.size() * job.interventions.size());
}

std::size_t count_cells(const Job& job) {
  double total = 0;
  for (const CircuitEntry& circuit : job.circuits) total += count_cells(job, circuit);
  return static_cast<std::size_t>(total);
}

}  // namespace circuitsweep
