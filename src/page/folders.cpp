
#include <array>
#include <format>
#include <utility>

#include "base/log.h"
#include "circuitsweep/error.h"
#include "page/runs.h"
#include "tables/manifest.h"

// Reads output folders, and keeps apart what they call by one name.
namespace circuitsweep::page {
namespace fs = std::filesystem;
namespace {

constexpr std::array<std::pair<const char*, std::vector<Row> Run::*>, 9> kTables{{
    {"sweep.csv", &Run::sweep},
    {"summary.csv", &Run::summary},
    {"curves.csv", &Run::curves},
    {"baselines.csv", &Run::baselines},
    {"minimality.csv", &Run::minimality},
    {"differences.csv", &Run::differences},
    {"stability.csv", &Run::stability},
    {"overlap.csv", &Run::overlap},
    {"transfer.csv", &Run::transfer},
}};

void read_tables(Run& run) {
  for (const auto& [name, table] : kTables) {
    const fs::path path = run.folder / name;
    const bool required = table == &Run::sweep || table == &Run::summary;
    if (!fs::exists(path) && !required) continue;
    if (fs::exists(path) && fs::file_size(path) > kMaxTableBytes) {
      throw InputError(std::format("{}: a report is made from tables of up to {}", path.string(),
                                   format_bytes(kMaxTableBytes)));
    }
    std::shared_ptr<const Row::Header> header;
    read_table(path, [&](const Fields& fields) {
      if (header) {
        (run.*table).emplace_back(run, header, fields);
      } else {
        header = Row::header_of(fields);
      }
    });
    for (const char* column : {"model", "dataset", "circuit", "size", "intervention", "score", "verdict"}) {
      if (required && !header->contains(column))
        throw InputError(std::format("{}: has no column `{}`", path.string(), column));
    }
  }
}

// What a name stands for in one folder: `content` must be the same wherever `context` is.
struct Meaning {
  std::string kind;  // model, dataset or circuit
  std::string name;
  std::string context;
  std::string content;
};

std::vector<Meaning> meanings(const Json& manifest) {
  std::vector<Meaning> found;
  for (const auto& [model, entry] : manifest.at("models").items()) {
    const std::string weights = entry.at("weights").dump();
    found.push_back({"model", model, "", weights});
    const Json datasets = entry.value("datasets", Json::object());
    for (const auto& [dataset, rows] : datasets.items())
      found.push_back({"dataset", dataset, weights, rows.at("tokens").dump()});
  }
  for (Json circuit : manifest.at("job").at("circuits")) {
    const std::string name = circuit.at("name");
    for (const char* scope : {"models", "datasets", "levels", "sizes", "random_circuits", "minimality"})
      circuit.erase(scope);
    found.push_back({"circuit", name, "", circuit.dump()});
  }
  return found;
}

using Name = std::pair<std::string, std::string>;  // its kind, and its field in a table

// The names that mean different things in two folders, and the circuits that two folders score on one task.
std::set<Name> clashes(const Runs& runs, const std::vector<std::vector<Meaning>>& meanings) {
  std::set<Name> clashing;
  std::map<std::pair<Name, std::string>, std::pair<const Run*, std::string>> seen;
  const auto note = [&](const Run& run, const Name& name, const std::string& context, std::string content) {
    const auto& first = seen.try_emplace({name, context}, &run, content).first->second;
    if (first.first != &run && first.second != content) clashing.insert(name);
  };
  for (std::size_t i = 0; i < runs.size(); ++i) {
    for (const Meaning& meaning : meanings[i])
      note(runs[i], {meaning.kind, guard_formula(meaning.name)}, meaning.context, meaning.content);
  }
  for (const Row* row : all_rows(runs, &Run::summary)) {
    if (clashing.contains({"model", (*row)["model"]}) || clashing.contains({"dataset", (*row)["dataset"]}))
      continue;
    note(*row->run, {"circuit", (*row)["circuit"]}, row->key({"model", "dataset", "level", "ranking"}),
         row->run->name);
  }
  return clashing;
}

using Labels = std::map<Name, std::string>;

void relabel(std::vector<Row>& rows, const Labels& labels) {
  if (rows.empty()) return;
  for (const std::string kind : {"model", "dataset", "circuit"}) {
    for (const std::string& column : {kind, kind + "_a", kind + "_b", "found_" + kind}) {
      if (!rows.front().has(column)) continue;
      for (Row& row : rows) {
        const auto label = labels.find({kind, row[column]});
        if (label != labels.end()) row.set(column, label->second);
      }
    }
  }
}

// A report is for publishing, so it names no host and no path.
void read_settings(Run& run, const Json& manifest, const Labels& labels) {
  const auto label = [&](const char* kind, const std::string& name) {
    const auto found = labels.find({kind, guard_formula(name)});
    return found == labels.end() ? name : found->second;
  };
  const Json& job = manifest.at("job");
  run.criterion = job.at("criterion");
  run.threshold = job.at("threshold");
  run.first_threshold = manifest.at("first_threshold").at("value");
  run.first_was_default = manifest.at("first_threshold").at("default");
  for (const Json& dataset : job.at("datasets")) {
    if (dataset.value("role", "") == "control")
      run.control_datasets.insert(label("dataset", dataset.at("name")));
  }
  for (const Json& circuit : job.at("circuits")) {
    if (circuit.value("method", "") == "random")
      run.random_methods.insert(label("circuit", circuit.at("name")));
  }
  for (const Json& model : job.at("models")) {
    const Json& entry = manifest.at("models").at(model.at("name").get<std::string>());
    const std::string name = label("model", model.at("name"));
    const std::string commit = entry.value("commit", "");
    run.provenance.push_back(
        {name, std::format("{}; weights {}{}", model.value("dtype", ""), entry.value("weights", ""),
                           commit.empty() ? "" : "; commit " + commit)});
    if (!entry.contains("graph")) continue;
    const Json& shape = entry["graph"];
    const Graph graph{shape.at("layers"), shape.at("heads"), shape.at("parallel_block")};
    if (graph.layers > 0 && graph.heads > 0) run.graphs[name] = graph;
  }
  const Json& versions = manifest.at("versions");
  run.provenance.push_back({"seeds", job.at("seeds").dump()});
  run.provenance.push_back({"examples", job.at("examples").is_string()
                                            ? "all rows, for discovery and evaluation"
                                            : std::format("{} for discovery and {} for evaluation, a seed",
                                                          job["examples"].at("discover").dump(),
                                                          job["examples"].at("evaluate").dump())});
  run.provenance.push_back(
      {"software", std::format("circuitsweep {}, LibTorch {}", versions.value("circuitsweep", ""),
                               versions.value("libtorch", ""))});
  run.provenance.push_back({"device", manifest.at("hardware").value("device", "")});
}

template <class Read>
auto from_manifest(const Run& run, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    throw InputError(std::format("{}: {}", (run.folder / "manifest.json").string(), error.what()));
  }
}

// Each folder's last component, and a number where that is not enough.
void name_runs(Runs& runs) {
  std::map<std::string, int> uses;
  for (Run& run : runs) {
    run.name = fs::canonical(run.folder).filename().string();
    if (const int count = ++uses[run.name]; count > 1) run.name += std::format(" #{}", count);
  }
}

}  // namespace

Runs read_runs(std::span<const fs::path> folders) {
  Runs runs;
  std::vector<Json> manifests;
  std::vector<std::vector<Meaning>> named;
  std::set<fs::path> known;
  for (const fs::path& folder : folders) {
    Json manifest = read_manifest(folder);
    if (!known.insert(fs::canonical(folder)).second) continue;
    Run& run = runs.emplace_back();
    run.folder = folder;
    read_tables(run);
    named.push_back(from_manifest(run, [&] { return meanings(manifest); }));
    manifests.push_back(std::move(manifest));
  }
  name_runs(runs);
  const std::set<Name> clashing = runs.size() > 1 ? clashes(runs, named) : std::set<Name>();
  for (std::size_t i = 0; i < runs.size(); ++i) {
    Run& run = runs[i];
    Labels labels;  // they also drop the apostrophe that a table puts before a formula
    for (const Meaning& meaning : named[i]) {
      const Name name{meaning.kind, guard_formula(meaning.name)};
      labels[name] = clashing.contains(name) ? std::format("{} ({})", meaning.name, run.name) : meaning.name;
    }
    for (const auto& [file, table] : kTables) relabel(run.*table, labels);
    from_manifest(run, [&] { read_settings(run, manifests[i], labels); });
  }
  return runs;
}

}  // namespace circuitsweep::page
