// Every key of a job file is declared here, once. A new key is a member of its entry (job.h), a row of that
// entry's table below, and a row in docs/job.md.
#include "job/key_table.h"

#include <cmath>
#include <format>
#include <limits>
#include <system_error>

#include "job/entries.h"
#include "job/syntax.h"

namespace circuitsweep {
namespace syntax {
namespace {

using enum KeyEffect;

constexpr std::size_t kMaxEntries = 1000;  // models, and datasets
constexpr std::size_t kMaxExamples = 100'000'000;
constexpr int kMaxSteps = 10'000;
constexpr int kMaxShots = 32;
constexpr int kMaxRandomCircuits = 10'000;

constexpr auto kAgainst = std::to_array<Named<Fill>>({
    {"corrupted", Fill::Corrupted},
    {"zero", Fill::Zero},
    {"mean", Fill::Mean},
    {"mean-positional", Fill::MeanPositional},
});

// The index of one of the job's models or datasets, which is written as its name.
template <class Entry>
Syntax<int> index_in(std::vector<Entry> Job::* entries) {
  return {.read = [=](const Setting& setting, int& index,
                      const Job& job) { index = static_cast<int>(setting.choice(names_of(job.*entries))); },
          .write = [=](const int& index, const Job& job) { return Json((job.*entries)[index].name); },
          .schema = text_schema()};
}

// The names of some of the job's models or datasets.
template <class Entry>
Syntax<Names> names_in(std::vector<Entry> Job::* entries) {
  return {.read =
              [=, indices = axis(index_in(entries))](const Setting& setting, Names& names, const Job& job) {
                std::vector<int> chosen;
                indices.read(setting, chosen, job);
                for (const int index : chosen) names.insert((job.*entries)[index].name);
              },
          .write = [](const Names& names, const Job&) { return Json(names); },
          .schema = one_or_more(text_schema())};
}

Syntax<std::vector<Size>> size_list() {
  const auto parse = [](const Setting& setting) {
    std::vector<Size> sizes;
    std::set<Size> seen;
    for (const Setting& item : setting.items()) {
      for (const Size& size :
           item.text() == "mib" ? Size::mib() : std::vector{Size::parse(item.text(), item.origin())}) {
        if (!seen.insert(size).second) item.fail(std::format("{} is repeated", quote(size.text())));
        sizes.push_back(size);
      }
    }
    return sizes;
  };
  const auto print = [](const std::vector<Size>& sizes) {
    return sizes | std::views::transform(&Size::text) | std::ranges::to<std::vector>();
  };
  const Json one{
      {"type", {"integer", "string"}}, {"minimum", 0}, {"pattern", "^([0-9]+|[0-9.]+ ?%|mib|smallest)$"}};
  return scalar<std::vector<Size>>(one_or_more(one), parse, print);
}

// A folder if there is one or if the text is plainly a path, and otherwise a hub id.
std::string model_source(const Setting& setting) {
  const std::filesystem::path folder = setting.path();
  if (setting.source->folder.empty()) return folder;
  const std::string& text = setting.text();
  std::error_code absent;
  const bool is_path = text.find_first_of("/.~") == 0 || text.contains('$');
  return is_path || std::filesystem::exists(folder, absent) ? folder.string() : text;
}

Keys<ModelEntry> model_keys() {
  const Keys<PromptFormat> prompt{
      {.name = "before",
       .help = "Text before every prompt",
       .value = member(&PromptFormat::before, any_text())},
      {.name = "after", .help = "Text after every prompt", .value = member(&PromptFormat::after, any_text())},
  };
  return {
      {.name = "name",
       .help = "Its name in the results",
       .value = member(&ModelEntry::name, any_text()),
       .effect = NoResult},
      {.name = "path",
       .help = "A folder, or a hub id: ID or ID@REVISION",
       .value = member(&ModelEntry::source, scalar<std::string>({{"type", "string"}}, model_source)),
       .effect = HashedByPlan},
      {.name = "dtype",
       .help = "The precision of the weights",
       .value = member(&ModelEntry::dtype, choice(kPrecisions)),
       .effect = HashedByPlan},
      {.name = "prompt",
       .help = "Text around every prompt, for chat formats",
       .value = member(&ModelEntry::prompt, object(prompt)),
       .effect = HashedByPlan},
  };
}

Syntax<Template> template_syntax() {
  return object<Template>({
      {.name = "clean",
       .help = "The clean prompt",
       .value = member(&Template::clean, any_text()),
       .required = true},
      {.name = "corrupted",
       .help = "The corrupted prompt",
       .value = member(&Template::corrupted, any_text()),
       .required = true},
      {.name = "correct",
       .help = "The correct answers",
       .value = member(&Template::correct, axis(any_text()))},
      {.name = "incorrect",
       .help = "The incorrect answers",
       .value = member(&Template::incorrect, axis(any_text()))},
      {.name = "group",
       .help = "The group that means are taken in",
       .value = member(&Template::group, optional_text())},
  });
}

// A plain word, or a map of its forms.
Syntax<Word> word_syntax() {
  const auto parse = [](const Setting& setting) {
    if (setting.kind != Setting::Kind::Map) return Word{{"", setting.text()}};
    Word forms;
    for (const Setting& form : setting.fields()) forms[form.key] = form.text();
    return forms;
  };
  return scalar<Word>({{"type", {"string", "number", "object"}}}, parse);
}

Syntax<std::string> task_syntax() {
  const auto parse = [](const Setting& setting) { return task_names()[setting.choice(task_names())]; };
  return scalar<std::string>({{"enum", task_names()}}, parse, unless_empty);
}

// read_dataset checks that the options suit the task.
Keys<DatasetEntry> dataset_keys() {
  const auto in_spec = [](auto field, const auto& value) {
    return member(&DatasetEntry::spec, member(field, value));
  };
  return {
      {.name = "name",
       .help = "Its name in the results",
       .value = member(&DatasetEntry::name, any_text()),
       .effect = NoResult},
      {.name = "task",
       .help = "A built-in task",
       .value = in_spec(&DatasetSpec::task, task_syntax()),
       .effect = HashedByPlan},
      {.name = "path",
       .help = "A file of pairs, or mmlu's questions",
       .value = in_spec(&DatasetSpec::path, file_path()),
       .effect = HashedByPlan},
      {.name = "discover_path",
       .help = "A separate file for discovery",
       .value = in_spec(&DatasetSpec::discover_path, file_path()),
       .effect = HashedByPlan,
       .only_if = {.holds = std::not_fn(&DatasetEntry::control), .refusal = std::string(kNotOnControls)}},
      {.name = "columns",
       .help = "Other names for the file's columns",
       .value = in_spec(&DatasetSpec::columns, map_of(any_text())),
       .effect = HashedByPlan},
      {.name = "bos",
       .help = "Whether a text prompt starts with BOS",
       .value = in_spec(&DatasetSpec::bos, flag()),
       .effect = HashedByPlan},
      {.name = "misaligned",
       .help = "What to do with a pair whose prompts differ in token count",
       .value = in_spec(&DatasetSpec::drop_misaligned, either("error", "drop")),
       .effect = Selects},
      {.name = "corruption",
       .help = "The corruption of ioi: abc or swap",
       .value = in_spec(&DatasetSpec::corruption, optional_text()),
       .effect = HashedByPlan},
      {.name = "shots",
       .help = "The solved questions before each of mmlu's",
       .value = in_spec(&DatasetSpec::shots, if_given(whole_number(0, kMaxShots))),
       .effect = HashedByPlan},
      {.name = "templates",
       .help = "The patterns of the task `template`",
       .value = in_spec(&DatasetSpec::templates, list(template_syntax())),
       .effect = HashedByPlan},
      {.name = "words",
       .help = "The word lists that fill the templates",
       .value = in_spec(&DatasetSpec::words, map_of(list(word_syntax()))),
       .effect = HashedByPlan},
      {.name = "metric",
       .help = "The metric that drives discovery",
       .value = member(&DatasetEntry::metric, choice(kMetrics)),
       .effect = HashedByPlan},
      {.name = "metrics",
       .help = "The metrics that are evaluated",
       .value = member(&DatasetEntry::metrics, axis(choice(kMetrics))),
       .effect = HashedByPlan},
      {.name = "mean_over",
       .help = "The prompts that means are taken over",
       .value = member(&DatasetEntry::mean_over_corrupted, either("clean", "corrupted")),
       .effect = HashedByPlan},
      {.name = "align",
       .help = "Where mean-positional counts positions from",
       .value = member(&DatasetEntry::align_end, either("start", "end")),
       .effect = HashedByPlan},
      {.name = "keep",
       .help = "Every row, or only the rows that the model gets right",
       .value = member(&DatasetEntry::keep_correct, either("all", "correct")),
       .effect = Selects},
      {.name = "role",
       .help = "A control is scored with other datasets' circuits",
       .value = member(&DatasetEntry::control, either("task", "control")),
       .effect = Selects},
      {.name = "models",
       .help = "Only these models, by name",
       .value = member(&DatasetEntry::models, names_in(&Job::models)),
       .effect = Selects},
  };
}

// The file of a method that has one. Its key also chooses the method.
Syntax<CircuitEntry> file_of(Method method) {
  return {
      .read =
          [=](const Setting& setting, CircuitEntry& circuit, const Job&) {
            circuit.method = method;
            circuit.path = setting.path();
          },
      .write = [=](const CircuitEntry& circuit,
                   const Job&) { return circuit.method == method ? Json(circuit.path.string()) : Json(); },
      .schema = file_path().schema};
}

Keys<CircuitEntry> circuit_keys() {
  using Entry = CircuitEntry;
  const Restriction<Entry> discovered{
      .holds = &Entry::is_discovered,
      .refusal = "applies only to a circuit that is discovered, by attribution"};
  const Restriction<Entry> ranked{.holds = [](const Entry& entry) { return entry.method != Method::File; },
                                  .refusal = "does not apply to a fixed circuit"};
  const Restriction<Entry> imported{
      .holds = [](const Entry& entry) { return entry.method == Method::Scores; },
      .refusal = "applies only to `scores`"};
  const Restriction<Entry> stepped{
      .holds = &Entry::has_steps,
      .refusal = "applies only to " +
                 join(names_of(kMethods | std::views::filter(&MethodTraits::has_steps)), " and ")};
  const Keys<Entry> found_on{
      {.name = "model",
       .help = "A model, by name",
       .value = member(&Entry::found_model, if_given(index_in(&Job::models)))},
      {.name = "dataset",
       .help = "A dataset, by name",
       .value = member(&Entry::found_dataset, if_given(index_in(&Job::datasets)))},
  };
  return {
      {.name = "name",
       .help = "Its name in the results",
       .value = member(&Entry::name, any_text()),
       .effect = NoResult},
      {.name = "method",
       .help = "How the circuit is found",
       .value = member(&Entry::method, choice(kMethods)),
       .effect = HashedByPlan},
      {.name = "steps",
       .help = "Integration steps",
       .value = member(&Entry::steps, whole_number(1, kMaxSteps)),
       .effect = HashedByPlan,
       .only_if = stepped},
      {.name = "against",
       .help = "What attribution compares the clean run with",
       .value = member(&Entry::against, choice(kAgainst)),
       .effect = HashedByPlan,
       .only_if = discovered},
      {.name = "found_on",
       .help = "Where the circuit is discovered",
       .value = object(found_on, check_found_on),
       .effect = HashedByPlan,
       .only_if = discovered},
      {.name = "scores",
       .help = "Another tool's scores, to rank",
       .value = file_of(Method::Scores),
       .effect = HashedByPlan},
      {.name = "helpful",
       .help = "The sign of helpful edges in those scores",
       .value = member(&Entry::negated, if_given(either("positive", "negative"))),
       .effect = HashedByPlan,
       .only_if = imported},
      {.name = "file",
       .help = "A file that holds the circuit",
       .value = file_of(Method::File),
       .effect = HashedByPlan},
      {.name = "minimality",
       .help = "Also score the circuit without each member in turn",
       .value = member(&Entry::minimality, flag()),
       .effect = Selects},
      {.name = "models",
       .help = "Only these models, by name",
       .value = member(&Entry::models, names_in(&Job::models)),
       .effect = Selects},
      {.name = "datasets",
       .help = "Only these datasets, by name",
       .value = member(&Entry::datasets, names_in(&Job::datasets)),
       .effect = Selects},
      {.name = "levels",
       .help = "In place of the job's",
       .value = member(&Entry::levels, axis(choice(kLevels))),
       .effect = HashedByPlan,
       .only_if = ranked},
      {.name = "sizes",
       .help = "In place of the job's",
       .value = member(&Entry::sizes, size_list()),
       .effect = HashedByPlan,
       .only_if = ranked},
      {.name = "random_circuits",
       .help = "In place of the job's",
       .value = member(&Entry::random_circuits, whole_number(0, kMaxRandomCircuits)),
       .effect = Selects},
  };
}

Syntax<Examples> examples_syntax() {
  const Syntax<Examples> counts = object<Examples>({
      {.name = "discover",
       .help = "Rows to discover circuits on",
       .value = member(&Examples::discover, whole_number(0UZ, kMaxExamples))},
      {.name = "evaluate",
       .help = "Rows to evaluate circuits on",
       .value = member(&Examples::evaluate, whole_number(1UZ, kMaxExamples))},
  });
  return {.read =
              [=](const Setting& setting, Examples& examples, const Job& job) {
                if (setting.kind != Setting::Kind::Text) return counts.read(setting, examples, job);
                if (setting.scalar != "all")
                  setting.fail("expected `all`, or counts as in {discover: 100, evaluate: 256}");
                examples.all = true;
              },
          .write = [=](const Examples& examples,
                       const Job& job) { return examples.all ? Json("all") : counts.write(examples, job); },
          .schema = {{"anyOf", {{{"const", "all"}}, counts.schema}}}};
}

Syntax<std::optional<CacheSettings>> cache_syntax() {
  using Cache = std::optional<CacheSettings>;
  const Syntax<Cache> place = if_given(object<CacheSettings>({
      {.name = "path",
       .help = "The cache's folder",
       .value = member(&CacheSettings::path, file_path()),
       .required = true},
      {.name = "limit",
       .help = "Its largest size, such as 50GB",
       .value = member(&CacheSettings::limit,
                       scalar<std::uint64_t>({{"type", {"string", "integer"}}}, &Setting::bytes))},
  }));
  return {.read =
              [=](const Setting& setting, Cache& cache, const Job& job) {
                if (setting.kind != Setting::Kind::Text) return place.read(setting, cache, job);
                // A YAML 1.1 tool that rewrites the job turns `off` into `false`.
                if (setting.scalar != "off" && setting.scalar != "false")
                  setting.fail("expected `off`, or a place as in {path: cache, limit: 50GB}");
              },
          .write = [=](const Cache& cache,
                       const Job& job) { return cache ? place.write(cache, job) : Json("off"); },
          .schema = {{"anyOf", {{{"enum", {"off", false}}}, place.schema}}}};
}

double threshold_of(const Setting& setting) {
  if (std::abs(setting.number()) >= 10) setting.fail("expected a fraction, such as 0.7, not a percentage");
  return setting.number();
}

// One of the three lists of named entries. spell_out has made a map of each bare word.
template <class Entry>
Syntax<std::vector<Entry>> entry_list(const Syntax<Entry>& entry, std::size_t limit, const Json& bare_word) {
  Syntax<std::vector<Entry>> entries = list(entry);
  entries.read = [=](const Setting& setting, std::vector<Entry>& values, const Job& job) {
    if (setting.items().size() > limit) setting.fail(std::format("more than the limit of {} entries", limit));
    Names names;
    double cells = 0;
    for (const Setting& item : setting.items()) {
      entry.read(item, values.emplace_back(), job);
      // Cells are counted as circuits are read, because every circuit copies the job's sizes.
      if constexpr (std::is_same_v<Entry, CircuitEntry>) add_cells(setting, job, values.back(), cells);
      if (!names.insert(values.back().name).second)
        item.fail(
            std::format(R"(two entries are named {}; give one another "name")", quote(values.back().name)));
    }
  };
  entries.schema = one_or_more({{"anyOf", {bare_word, entry.schema}}});
  return entries;
}

struct Tables {
  Keys<ModelEntry> model = model_keys();
  Keys<DatasetEntry> dataset = dataset_keys();
  Keys<CircuitEntry> circuit = circuit_keys();
  Keys<Job> job = job_keys();
  Syntax<Job> file = object(job);

  Keys<Job> job_keys() const;
};

// The three lists of entries come last, because they take defaults from the other keys.
Keys<Job> Tables::job_keys() const {
  const auto in_defaults = [](auto field, const auto& value) {
    return member(&Job::defaults, member(field, value));
  };
  const auto note_origin = [](std::string Job::* origin) {
    return [=](const Setting& setting, Job& read, const Job&) { read.*origin = setting.origin(); };
  };
  return {
      {.name = "levels",
       .help = "What a circuit is made of",
       .value = in_defaults(&EntryDefaults::levels, axis(choice(kLevels))),
       .effect = HashedByPlan,
       .in_manifest = false},
      {.name = "rankings",
       .help = "How scores are ordered",
       .value = member(&Job::rankings, axis(choice(kRankings))),
       .effect = HashedByPlan},
      {.name = "sizes",
       .help = "Counts, percentages, mib or smallest",
       .value = then(in_defaults(&EntryDefaults::sizes, size_list()), note_origin(&Job::sizes_origin)),
       .effect = HashedByPlan,
       .in_manifest = false},
      {.name = "interventions",
       .help = "Which edges are fixed, and to what",
       .value = member(&Job::interventions, axis(choice(kInterventions))),
       .effect = HashedByPlan},
      {.name = "seeds",
       .help = "Each seed draws its own rows",
       .value = member(&Job::seeds,
                       axis(whole_number<std::uint64_t>(0, std::numeric_limits<std::int64_t>::max()))),
       .effect = HashedByPlan},
      {.name = "examples",
       .help = "Disjoint draws for each seed, or every row for both",
       .value = then(member(&Job::examples, examples_syntax()), note_origin(&Job::examples_origin)),
       .effect = HashedByPlan},
      {.name = "random_circuits",
       .help = "How many random circuits of the same size each circuit is tested against",
       .value = in_defaults(&EntryDefaults::random_circuits, whole_number(0, kMaxRandomCircuits)),
       .effect = Selects,
       .in_manifest = false},
      {.name = "threshold",
       .help = "The fraction that a verdict tests",
       .value = then(member(&Job::threshold, scalar<double>({{"type", "number"}}, threshold_of)),
                     [](const Setting&, Job& read, const Job&) { read.default_threshold = false; }),
       .effect = NoResult},
      {.name = "criterion",
       .help = "What must meet the threshold",
       .value = member(&Job::criterion, choice(kCriteria)),
       .effect = NoResult},
      {.name = "dtype",
       .help = "The precision of the weights",
       .value = in_defaults(&EntryDefaults::dtype, choice(kPrecisions)),
       .effect = HashedByPlan,
       .in_manifest = false},
      {.name = "device",
       .help = "Where to compute",
       .value = member(&Job::device, choice(kDevices)),
       .effect = HashedByPlan},
      {.name = "cache",
       .help = "Where activations are kept for later jobs",
       .value = member(&Job::cache, cache_syntax()),
       .effect = NoResult},
      {.name = "models",
       .help = "Hub ids or folders",
       .value =
           member(&Job::models, entry_list(object(model, complete_model), kMaxEntries, {{"type", "string"}})),
       .effect = HashedByPlan,
       .required = true},
      {.name = "datasets",
       .help = "Built-in tasks or files of pairs",
       .value = member(&Job::datasets,
                       entry_list(object(dataset, complete_dataset), kMaxEntries, {{"type", "string"}})),
       .effect = HashedByPlan,
       .required = true},
      {.name = "circuits",
       .help = "Methods, or files of scores or of circuits",
       .value = member(&Job::circuits,
                       entry_list(object(circuit, complete_circuit), kMaxCells, choice(kMethods).schema)),
       .effect = HashedByPlan},
  };
}

const Tables& tables() {
  static const Tables kTables;
  return kTables;
}

}  // namespace
}  // namespace syntax

Job read_keys(const Setting& root) {
  Job job{.examples_origin = root.origin(), .sizes_origin = root.origin()};
  syntax::tables().file.read(root, job, job);
  return job;
}

Json to_json(const Job& job) {
  Json resolved = syntax::tables().file.write(job, job);
  resolved["default_threshold"] = job.default_threshold;
  return resolved;
}

Json job_schema() {
  Json schema = syntax::tables().file.schema;
  schema["$schema"] = "http://json-schema.org/draft-07/schema#";
  schema["title"] = "A circuitsweep job";
  return schema;
}

void hash_keys(Hasher& hasher, const Job& job) { syntax::hash_keys(hasher, syntax::tables().job, job, job); }
void hash_keys(Hasher& hasher, const Job& job, const ModelEntry& model) {
  syntax::hash_keys(hasher, syntax::tables().model, model, job);
}
void hash_keys(Hasher& hasher, const Job& job, const DatasetEntry& dataset) {
  syntax::hash_keys(hasher, syntax::tables().dataset, dataset, job);
}
void hash_keys(Hasher& hasher, const Job& job, const CircuitEntry& circuit) {
  syntax::hash_keys(hasher, syntax::tables().circuit, circuit, job);
}

std::vector<DeclaredKey> declared_keys() {
  std::vector<DeclaredKey> declared;
  const auto add = [&](std::string_view prefix, const auto& keys) {
    for (const auto& key : keys)
      declared.push_back({.name = std::format("{}{}", prefix, key.name), .effect = key.effect});
  };
  add("", syntax::tables().job);
  add("models.", syntax::tables().model);
  add("datasets.", syntax::tables().dataset);
  add("circuits.", syntax::tables().circuit);
  return declared;
}

}  // namespace circuitsweep
