#include <functional>

#include "job/job.h"

namespace circuitsweep {
namespace {

template <class T, class Convert>
Json list_of(const std::vector<T>& values, const Convert& convert) {
  Json list = Json::array();
  for (const T& value : values) list.push_back(std::invoke(convert, value));
  return list;
}

template <class T, class Table>
Json names_of(const std::vector<T>& values, const Table& table) {
  return list_of(values, [&](const T& value) { return name_in(table, value); });
}

// A job has no empty lists or paths.
template <class T>
void add_unless_empty(Json& map, const char* key, const T& value) {
  if (!value.empty()) map[key] = value;
}

Json model_json(const ModelEntry& model) {
  return {{"name", model.name},
          {"path", model.source},
          {"dtype", name_in(kPrecisions, model.dtype)},
          {"prompt", {{"before", model.prompt.before}, {"after", model.prompt.after}}}};
}

Json template_json(const Template& pattern) {
  Json map{{"clean", pattern.clean}, {"corrupted", pattern.corrupted}};
  add_unless_empty(map, "correct", pattern.correct);
  add_unless_empty(map, "incorrect", pattern.incorrect);
  add_unless_empty(map, "group", pattern.group);
  return map;
}

Json dataset_json(const DatasetEntry& dataset) {
  const DatasetSpec& spec = dataset.spec;
  Json map{{"name", dataset.name},
           {"bos", spec.bos},
           {"misaligned", spec.drop_misaligned ? "drop" : "error"},
           {"metric", name_in(kMetrics, dataset.metric)},
           {"metrics", names_of(dataset.metrics, kMetrics)},
           {"mean_over", dataset.mean_over_corrupted ? "corrupted" : "clean"},
           {"align", dataset.align_end ? "end" : "start"},
           {"keep", dataset.keep_correct ? "correct" : "all"},
           {"role", dataset.control ? "control" : "task"},
           {"models", dataset.models}};
  add_unless_empty(map, "discover_path", spec.discover_path.string());
  add_unless_empty(map, "task", spec.task);
  add_unless_empty(map, "path", spec.path.string());
  add_unless_empty(map, "columns", spec.columns);
  add_unless_empty(map, "corruption", spec.corruption);
  add_unless_empty(map, "templates", list_of(spec.templates, template_json));
  add_unless_empty(map, "words", spec.words);
  if (spec.shots) map["shots"] = *spec.shots;
  return map;
}

Json circuit_json(const Job& job, const CircuitEntry& circuit) {
  Json map{{"name", circuit.name},
           {"models", circuit.models},
           {"datasets", circuit.datasets},
           {"random_circuits", circuit.random_circuits},
           {"minimality", circuit.minimality}};
  if (circuit.path.empty()) {
    map["method"] = name_in(kMethods, circuit.method);
  } else {
    map[circuit.method == Method::File ? "file" : "scores"] = circuit.path.string();
  }
  if (circuit.negated) map["helpful"] = *circuit.negated ? "negative" : "positive";
  if (circuit.has_steps()) map["steps"] = circuit.steps;
  if (circuit.is_discovered()) map["against"] = name_in(kAgainst, circuit.against);
  if (circuit.found_model) map["found_on"]["model"] = job.models[*circuit.found_model].name;
  if (circuit.found_dataset) map["found_on"]["dataset"] = job.datasets[*circuit.found_dataset].name;
  add_unless_empty(map, "levels", names_of(circuit.levels, kLevels));
  add_unless_empty(map, "sizes", list_of(circuit.sizes, &Size::text));
  return map;
}

}  // namespace

Json to_json(const Job& job) {
  const Examples& examples = job.examples;
  return {{"models", list_of(job.models, model_json)},
          {"datasets", list_of(job.datasets, dataset_json)},
          {"circuits", list_of(job.circuits, std::bind_front(circuit_json, std::cref(job)))},
          {"rankings", names_of(job.rankings, kRankings)},
          {"interventions", names_of(job.interventions, kInterventions)},
          {"seeds", job.seeds},
          {"examples", examples.all ? Json("all")
                                    : Json{{"discover", examples.discover}, {"evaluate", examples.evaluate}}},
          {"threshold", job.threshold},
          {"default_threshold", job.default_threshold},
          {"criterion", name_in(kCriteria, job.criterion)},
          {"device", name_in(kDevices, job.device)},
          {"cache",
           job.cache ? Json{{"path", job.cache->path.string()}, {"limit", job.cache->limit}} : Json("off")}};
}

}  // namespace circuitsweep
