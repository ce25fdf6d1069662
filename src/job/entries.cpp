#include "job/entries.h"

#include <format>
#include <functional>
#include <system_error>

namespace circuitsweep {
namespace {

using Method = CircuitEntry::Method;

constexpr std::size_t kLongestName = 1024;
constexpr int kMaxSteps = 10'000;
constexpr int kMaxShots = 32;
constexpr int kMaxRandomCircuits = 10'000;

std::string read_name(const Setting& entry, const std::string& otherwise) {
  const Setting* given = entry.find("name");
  const std::string& name = given ? given->text() : otherwise;
  if (name.empty() || name.size() > kLongestName ||
      std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    entry.fail(
        std::format("{} cannot be a name, which is one line of 1 to {} bytes", quote(name), kLongestName));
  }
  return name;
}

std::string optional_text(const Setting& map, std::string_view key) {
  const Setting* given = map.find(key);
  return given ? given->text() : "";
}

// Whether a key with two choices has the one that is not its default.
bool is_second(const Setting& map, std::string_view key, const std::array<std::string_view, 2>& choices) {
  const Setting* given = map.find(key);
  return given != nullptr && given->choice(choices) == 1;
}

template <class Entry>
std::vector<std::string_view> names_of(const std::vector<Entry>& entries) {
  std::vector<std::string_view> names(entries.size());
  std::ranges::transform(entries, names.begin(), &Entry::name);
  return names;
}

// The names that `filter` picks among `entries`, or without one, all of them.
template <class Entry>
std::set<std::string> read_filter(const Setting* filter, const std::vector<Entry>& entries) {
  std::vector<std::string_view> names = names_of(entries);
  if (filter) {
    names =
        read_axis(*filter, [&](const Setting& item) { return names[item.choice(names)]; }, std::identity());
  }
  return {names.begin(), names.end()};
}

std::vector<Size> read_sizes(const Setting& axis) {
  std::vector<Size> sizes;
  std::set<Size> seen;
  for (const Setting& item : axis.items()) {
    for (const Size& size :
         item.text() == "mib" ? Size::mib() : std::vector{Size::parse(item.text(), item.origin())}) {
      if (!seen.insert(size).second) item.fail(std::format("{} is repeated", quote(size.text())));
      sizes.push_back(size);
    }
  }
  return sizes;
}

// A folder where there is one or where the text is plainly a path, and otherwise a hub id.
std::string read_model_source(const Setting& setting) {
  const std::filesystem::path folder = setting.path();
  if (setting.source->folder.empty()) return folder;
  const std::string& text = setting.text();
  std::error_code absent;
  const bool is_path = text.find_first_of("/.~") == 0 || text.find('$') != std::string::npos;
  return is_path || std::filesystem::exists(folder, absent) ? folder.string() : text;
}

std::vector<std::string> read_answers(const Setting* answers) {
  if (!answers) return {};
  return read_axis(*answers, [](const Setting& item) { return item.text(); }, std::identity());
}

Template read_template(const Setting& map) {
  map.allow_keys({"clean", "corrupted", "correct", "incorrect", "group"});
  return {map.at("clean").text(), map.at("corrupted").text(), read_answers(map.find("correct")),
          read_answers(map.find("incorrect")), optional_text(map, "group")};
}

std::map<std::string, std::string> read_texts(const Setting& map) {
  std::map<std::string, std::string> texts;
  for (const Setting& field : map.fields()) texts[field.key] = field.text();
  return texts;
}

WordLists read_words(const Setting& lists) {
  WordLists words;
  for (const Setting& list : lists.fields()) {
    for (const Setting& word : list.items()) {
      words[list.key].push_back(word.kind == Setting::Kind::Map ? read_texts(word) : Word{{"", word.text()}});
    }
  }
  return words;
}

// read_dataset checks that the options suit the task.
DatasetSpec read_spec(const Setting& entry) {
  DatasetSpec spec;
  const Setting* path = entry.find("path");
  const Setting* task = entry.find("task");
  if (!path && !task) task = entry.find("name");
  if (!path && !task) entry.fail(R"(needs a "task" or a "path")");
  if (path) spec.path = path->path();
  if (const Setting* other = entry.find("discover_path")) spec.discover_path = other->path();
  if (task) spec.task = task_names()[task->choice(task_names())];
  spec.name = read_name(entry, task ? spec.task : spec.path.stem().string());
  spec.drop_misaligned = is_second(entry, "misaligned", {"error", "drop"});
  spec.corruption = optional_text(entry, "corruption");
  if (const Setting* columns = entry.find("columns")) spec.columns = read_texts(*columns);
  if (const Setting* bos = entry.find("bos")) spec.bos = bos->flag();
  if (const Setting* shots = entry.find("shots")) spec.shots = static_cast<int>(shots->integer(0, kMaxShots));
  if (const Setting* words = entry.find("words")) spec.words = read_words(*words);
  if (const Setting* templates = entry.find("templates")) {
    for (const Setting& item : templates->items()) spec.templates.push_back(read_template(item));
  }
  return spec;
}

void read_metrics(const Setting& entry, DatasetEntry& dataset) {
  const Setting* metric = entry.find("metric");
  const Setting* metrics = entry.find("metrics");
  dataset.metric = metric ? read_choice(*metric, kMetrics) : default_metric(dataset.spec.task);
  dataset.metrics = metrics ? read_choices(*metrics, kMetrics) : std::vector{dataset.metric};
  const auto has_gradient = [](Metric each) { return each != Metric::Accuracy; };
  if (!metric && std::ranges::count(dataset.metrics, dataset.metric) == 0) {
    const auto first = std::ranges::find_if(dataset.metrics, has_gradient);
    if (first != dataset.metrics.end()) dataset.metric = *first;
  }
  dataset.spec.needs_answers =
      dataset.keep_correct || dataset.metric != Metric::Kl || dataset.metrics != std::vector{Metric::Kl};
}

void read_method(const Setting& entry, CircuitEntry& circuit) {
  const Setting* method = entry.find("method");
  const Setting* scores = entry.find("scores");
  const Setting* file = entry.find("file");
  if (!method && !scores && !file) method = entry.find("name");
  if (std::ranges::count(std::array{method, scores, file}, nullptr) != 2) {
    entry.fail(R"(needs exactly one of "method", "scores" and "file")");
  }
  if (method) {
    circuit.method = read_choice(*method, kMethods);
  } else {
    circuit.method = scores ? Method::Scores : Method::File;
    circuit.path = (scores ? scores : file)->path();
  }
  circuit.name = read_name(entry, method ? method->text() : circuit.path.stem().string());
  if (const Setting* helpful = entry.find("helpful")) {
    circuit.negated = is_second(entry, "helpful", {"positive", "negative"});
    if (!scores) helpful->fail("applies only to `scores`");
  }
  if (const Setting* steps = entry.find("steps")) {
    if (!circuit.has_steps()) steps->fail("applies only to eap-ig and eap-ig-activations");
    circuit.steps = static_cast<int>(steps->integer(1, kMaxSteps));
  }
}

void read_discovery(const Setting& entry, const Job& job, CircuitEntry& circuit) {
  for (const std::string_view key : {"against", "found_on"}) {
    if (entry.find(key) != nullptr && !circuit.is_discovered())
      entry.at(key).fail("applies only to a circuit that is discovered, by attribution");
  }
  if (const Setting* against = entry.find("against")) circuit.against = read_choice(*against, kAgainst);
  const Setting* found_on = entry.find("found_on");
  if (found_on == nullptr) return;
  found_on->allow_keys({"model", "dataset"});
  if (found_on->fields().empty()) found_on->fail(R"(needs a "model", a "dataset" or both)");
  if (const Setting* model = found_on->find("model"))
    circuit.found_model = static_cast<int>(model->choice(names_of(job.models)));
  if (const Setting* dataset = found_on->find("dataset")) {
    const std::size_t index = dataset->choice(names_of(job.datasets));
    if (job.datasets[index].control) dataset->fail("nothing is discovered on a control dataset");
    circuit.found_dataset = static_cast<int>(index);
  }
}

}  // namespace

void read_shared_keys(const Setting& map, CircuitEntry& circuit) {
  if (const Setting* count = map.find("random_circuits"))
    circuit.random_circuits = static_cast<int>(count->integer(0, kMaxRandomCircuits));
  if (const Setting* levels = map.find("levels")) circuit.levels = read_choices(*levels, kLevels);
  if (const Setting* sizes = map.find("sizes")) {
    circuit.sizes = read_sizes(*sizes);
    circuit.sizes_origin = sizes->origin();
  }
}

ModelEntry read_model_entry(const Setting& entry, Precision dtype) {
  entry.allow_keys({"name", "path", "dtype", "prompt"});
  const Setting& source = entry.at(entry.find("name") && !entry.find("path") ? "name" : "path");
  ModelEntry model{.name = read_name(entry, source.text()),
                   .source = read_model_source(source),
                   .dtype = dtype,
                   .origin = entry.origin()};
  if (const Setting* own = entry.find("dtype")) model.dtype = read_choice(*own, kPrecisions);
  if (const Setting* prompt = entry.find("prompt")) {
    prompt->allow_keys({"before", "after"});
    model.prompt = {optional_text(*prompt, "before"), optional_text(*prompt, "after")};
  }
  return model;
}

DatasetEntry read_dataset_entry(const Setting& entry, const Job& job) {
  entry.allow_keys({"name", "task", "path", "columns", "bos", "misaligned", "corruption", "shots",
                    "templates", "words", "metric", "metrics", "mean_over", "align", "models",
                    "discover_path", "keep", "role"});
  DatasetEntry dataset{.spec = read_spec(entry),
                       .mean_over_corrupted = is_second(entry, "mean_over", {"clean", "corrupted"}),
                       .align_end = is_second(entry, "align", {"start", "end"}),
                       .keep_correct = is_second(entry, "keep", {"all", "correct"}),
                       .control = is_second(entry, "role", {"task", "control"}),
                       .models = read_filter(entry.find("models"), job.models),
                       .origin = entry.origin()};
  dataset.name = dataset.spec.name;
  if (dataset.control && entry.find("discover_path") != nullptr)
    entry.at("discover_path").fail("nothing is discovered on a control dataset");
  read_metrics(entry, dataset);
  return dataset;
}

CircuitEntry read_circuit_entry(const Setting& entry, const Job& job, const CircuitEntry& defaults) {
  entry.allow_keys({"name", "method", "steps", "scores", "helpful", "file", "models", "datasets", "levels",
                    "sizes", "against", "found_on", "minimality", "random_circuits"});
  CircuitEntry circuit{.models = read_filter(entry.find("models"), job.models),
                       .datasets = read_filter(entry.find("datasets"), job.datasets),
                       .random_circuits = defaults.random_circuits,
                       .origin = entry.origin()};
  read_method(entry, circuit);
  read_discovery(entry, job, circuit);
  if (const Setting* minimality = entry.find("minimality")) circuit.minimality = minimality->flag();
  if (!circuit.path.empty() && job.models.size() > 1 && !entry.find("models")) {
    entry.fail(std::format(R"({} was made for one model, and the job has several: say which with "models")",
                           quote(circuit.name)));
  }
  if (circuit.method == Method::File) {
    for (const std::string_view key : {"levels", "sizes"}) {
      if (const Setting* given = entry.find(key)) given->fail("does not apply to a fixed circuit");
    }
  } else {
    circuit.levels = defaults.levels;
    if (!entry.find("sizes")) circuit.sizes = defaults.sizes;
    circuit.sizes_origin = defaults.sizes_origin;
  }
  read_shared_keys(entry, circuit);
  return circuit;
}

}  // namespace circuitsweep
