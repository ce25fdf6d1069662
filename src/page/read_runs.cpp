#include <ranges>
#include <utility>

#include "base/log.h"
#include "job/method.h"
#include "page/old_tables.h"
#include "page/run.h"
#include "results/folder.h"
#include "tables/csv.h"
#include "tables/manifest.h"

// Reads output folders, and keeps apart the different things that they call by one name.
namespace circuitsweep::page {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kMaxTableBytes = 128'000'000;

void for_each_table(Run& run, const auto& visit) {
  std::apply([&](auto&... table) { (visit(table), ...); }, run.tables);
}

void read_tables(Run& run) {
  for_each_table(run, [&]<class T>(std::vector<T>& table) {
    const fs::path path = run.folder / T::kFile;
    if (fs::exists(path) && fs::file_size(path) > kMaxTableBytes) {
      throw InputError(std::format("{}: a report is made from tables of up to {}", path.string(),
                                   format_bytes(kMaxTableBytes)));
    }
    table = read_rows<T>(run.folder);
  });
  for (Row& row : run.rows<Row>()) row.run = &run;
}

enum class Kind { Model, Dataset, Circuit };
using Name = std::pair<Kind, std::string>;  // the text is as a table has it (guard_formula)

// What a name stands for in one folder. Two folders agree if `content` is equal whenever `context` is.
struct Definition {
  Kind kind = Kind::Model;
  std::string name;
  std::string context;
  std::string content;

  Name table_name() const { return {kind, guard_formula(name)}; }
};

std::vector<Definition> definitions_in(const Json& manifest) {
  std::vector<Definition> found;
  for (const auto& [model, entry] : manifest.at("models").items()) {
    const std::string weights = entry.at("weights").dump();
    found.push_back({.kind = Kind::Model, .name = model, .content = weights});
    const Json datasets = entry.value("datasets", Json::object());
    for (const auto& [dataset, rows] : datasets.items())
      found.push_back({Kind::Dataset, dataset, weights, rows.at("tokens").dump()});
  }
  for (Json circuit : manifest.at("job").at("circuits")) {
    // These keys choose what is measured, and do not change the circuit.
    for (const char* scope :
         {"models", "datasets", "levels", "sizes", "tau", "random_circuits", "minimality"})
      circuit.erase(scope);
    found.push_back({.kind = Kind::Circuit, .name = circuit.at("name"), .content = circuit.dump()});
  }
  return found;
}

// The names that two folders define differently, and the circuits that two folders score on the same task.
std::set<Name> find_clashes(const Runs& runs, const std::vector<std::vector<Definition>>& definitions) {
  std::set<Name> clashes;
  std::map<std::pair<Name, std::string>, std::pair<const Run*, std::string>> first_uses;
  const auto note = [&](const Run& run, const Name& name, const std::string& context, std::string content) {
    const auto& [first_run, first_content] =
        first_uses.try_emplace({name, context}, &run, content).first->second;
    if (first_run != &run && first_content != content) clashes.insert(name);
  };
  for (const auto& [run, of_run] : std::views::zip(runs, definitions)) {
    for (const Definition& each : of_run) note(run, each.table_name(), each.context, each.content);
  }
  for (const Row* row : all_rows<Row>(runs)) {
    if (clashes.contains({Kind::Model, row->model}) || clashes.contains({Kind::Dataset, row->dataset}))
      continue;
    note(*row->run, {Kind::Circuit, row->circuit}, series_key(*row), row->run->name);
  }
  return clashes;
}

// The names as the report shows them: without a table's apostrophe, and with the folder if they clash.
using ShownNames = std::map<Name, std::string>;

template <class T>
void rename_labels(T& row, const ShownNames& names) {
  const auto rename = [&](Kind kind, std::string& field) {
    if (const auto shown = names.find({kind, field}); shown != names.end()) field = shown->second;
  };
  if constexpr (std::same_as<T, OverlapRow>) {
    rename_labels(row.a, names);
    rename_labels(row.b, names);
  } else {
    rename(Kind::Model, row.model);
    rename(Kind::Dataset, row.dataset);
  }
  if constexpr (requires { row.circuit; }) rename(Kind::Circuit, row.circuit);
  if constexpr (requires { row.circuit_a; }) rename(Kind::Circuit, row.circuit_a);
  if constexpr (requires { row.circuit_b; }) rename(Kind::Circuit, row.circuit_b);
  if constexpr (requires { row.found_model; }) rename(Kind::Model, row.found_model);
  if constexpr (requires { row.found_dataset; }) rename(Kind::Dataset, row.found_dataset);
}

std::string examples_text(const Json& examples) {
  if (examples.is_string()) return "all rows, for discovery and evaluation";
  return std::format("{} for discovery and {} for evaluation, a seed", examples.at("discover").dump(),
                     examples.at("evaluate").dump());
}

// A report is for publishing, so its provenance names no host and no path.
void read_settings(Run& run, const Json& manifest, const ShownNames& names) {
  const auto text = [](const Json& object, const char* key) { return object.at(key).get<std::string>(); };
  const auto shown = [&](Kind kind, const Json& entry) {
    const auto found = names.find({kind, guard_formula(text(entry, "name"))});
    return found == names.end() ? text(entry, "name") : found->second;
  };
  const Json& job = manifest.at("job");
  const std::optional<Criterion> criterion = value_in(kCriteria, text(job, "criterion"));
  if (!criterion) throw InputError(std::format("{} is no criterion", quote(text(job, "criterion"))));
  run.criterion = *criterion;
  run.threshold = job.at("threshold");
  run.first_threshold = manifest.at("first_threshold").at("value");
  run.first_was_default = manifest.at("first_threshold").at("default");
  for (const Json& dataset : job.at("datasets")) {
    if (dataset.at("role") == "control") run.control_datasets.insert(shown(Kind::Dataset, dataset));
  }
  for (const Json& circuit : job.at("circuits")) {
    const std::optional<Method> method = value_in(kMethods, circuit.value("method", ""));
    if (method == Method::Random) run.random_methods.insert(shown(Kind::Circuit, circuit));
    if (method && traits(*method).training) run.trained_methods.insert(shown(Kind::Circuit, circuit));
  }
  for (const Json& model : job.at("models")) {
    const Json& entry = manifest.at("models").at(text(model, "name"));
    const std::string name = shown(Kind::Model, model);
    const std::string commit = text(entry, "commit");
    run.provenance.push_back(std::format("{}: {}; weights {}{}", name, text(model, "dtype"),
                                         text(entry, "weights"), commit.empty() ? "" : "; commit " + commit));
    run.graphs[name] = graph_in_manifest(entry);
  }
  const Json& versions = manifest.at("versions");
  run.provenance.push_back("seeds: " + job.at("seeds").dump());
  run.provenance.push_back("examples: " + examples_text(job.at("examples")));
  run.provenance.push_back(std::format("software: circuitsweep {}, LibTorch {}",
                                       text(versions, "circuitsweep"), text(versions, "libtorch")));
  run.provenance.push_back("device: " + text(manifest.at("hardware"), "device"));
}

}  // namespace

Runs read_runs(std::span<const fs::path> folders) {
  Runs runs;
  std::vector<Json> manifests;
  std::vector<std::vector<Definition>> definitions;
  std::set<fs::path> known;
  std::map<std::string, int> name_uses;
  for (const fs::path& folder : folders) {
    Json manifest = read_manifest(folder);
    if (!known.insert(fs::canonical(folder)).second) continue;
    Run& run = runs.emplace_back(Run{.folder = folder, .name = fs::canonical(folder).filename().string()});
    if (const int uses = ++name_uses[run.name]; uses > 1) run.name += std::format(" #{}", uses);
    read_tables(run);
    definitions.push_back(reading(run.folder / output::kManifest, [&] { return definitions_in(manifest); }));
    manifests.push_back(std::move(manifest));
  }
  const std::set<Name> clashes = runs.size() > 1 ? find_clashes(runs, definitions) : std::set<Name>();
  for (const auto& [run, manifest, of_run] : std::views::zip(runs, manifests, definitions)) {
    ShownNames names;
    for (const Definition& each : of_run) {
      const Name name = each.table_name();
      names[name] = clashes.contains(name) ? std::format("{} ({})", each.name, run.name) : each.name;
    }
    for_each_table(run, [&](auto& table) {
      for (auto& row : table) rename_labels(row, names);
    });
    reading(run.folder / output::kManifest, [&] { read_settings(run, manifest, names); });
    revise_old_tables(run);
  }
  return runs;
}

}  // namespace circuitsweep::page
