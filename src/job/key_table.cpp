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
constexpr int kMaxSteps = 10'000'000;  // of a training; entries.cpp has the limit of a path
constexpr int kMaxBatch = 4096;
constexpr double kMaxRate = 10;
constexpr double kMaxTau = 100;
constexpr int kMaxShots = 32;
constexpr int kMaxRandomCircuits = 10'000;

constexpr auto kAgainst = std::to_array<Named<Fill>>({
    {"corrupted", Fill::Corrupted},
    {"zero", Fill::Zero},
    {"mean", Fill::Mean},
    {"mean-positional", Fill::MeanPositional},
});

constexpr auto kMisaligned = std::to_array<Named<Misaligned>>({
    {"error", Misaligned::Error},
    {"drop", Misaligned::Drop},
    {"align", Misaligned::Align},
});

constexpr auto kKeep = std::to_array<Named<std::optional<Metric>>>({
    {"all", std::nullopt},
    {"correct", Metric::Accuracy},
    {"top1", Metric::Top1},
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
  const auto read = [=, indices = axis(index_in(entries))](const Setting& setting, Names& names,
                                                           const Job& job) {
    std::vector<int> chosen;
    indices.read(setting, chosen, job);
    for (const int index : chosen) names.insert((job.*entries)[index].name);
  };
  const auto write = [](const Names& names, const Job&) { return Json(names); };
  return {.read = read, .write = write, .schema = one_or_more(text_schema())};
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

Syntax<double> positive_number(double most) {
  const auto parse = [=](const Setting& setting) {
    const double value = setting.number();
    if (value <= 0 || value > most)
      setting.fail(std::format("{} is not a number above 0 and up to {}", quote(setting.scalar), most));
    return value;
  };
  return scalar<double>({{"type", "number"}, {"exclusiveMinimum", 0}, {"maximum", most}}, parse);
}

Syntax<Size> tau_syntax() {
  const Syntax<double> number = positive_number(kMaxTau);
  const auto read = [=](const Setting& setting, Size& size, const Job& job) {
    double tau = 0;
    number.read(setting, tau, job);
    size = Size::of_tau(tau);
  };
  const auto write = [](const Size& size, const Job&) { return Json(size.tau()); };
  return {.read = read, .write = write, .schema = number.schema};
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
      key("before", "Text before every prompt", member(&PromptFormat::before, any_text())),
      key("after", "Text after every prompt", member(&PromptFormat::after, any_text())),
  };
  return {
      key("name", "Its name in the results", member(&ModelEntry::name, any_text()), NoResult),
      key("path", "A folder, or a hub id: ID or ID@REVISION",
          member(&ModelEntry::source, scalar<std::string>({{"type", "string"}}, &model_source)),
          HashedByPlan),
      key("dtype", "The precision of the weights", member(&ModelEntry::dtype, choice(kPrecisions)),
          HashedByPlan),
      key("prompt", "Text around every prompt, for chat formats", member(&ModelEntry::prompt, object(prompt)),
          HashedByPlan),
  };
}

Syntax<Template> template_syntax() {
  return object<Template>({
      key("clean", "The clean prompt", member(&Template::clean, any_text())).required(),
      key("corrupted", "The corrupted prompt", member(&Template::corrupted, any_text())).required(),
      key("correct", "The correct answers", member(&Template::correct, axis(any_text()))),
      key("incorrect", "The incorrect answers", member(&Template::incorrect, axis(any_text()))),
      key("group", "The group that means are taken in", member(&Template::group, optional_text())),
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
  return scalar<std::string>({{"enum", task_names()}}, parse, &unless_empty);
}

// read_dataset checks that the options suit the task.
Keys<DatasetEntry> dataset_keys() {
  const Restriction<DatasetEntry> no_control{.holds = std::not_fn(&DatasetEntry::control),
                                             .refusal = std::string(kNotOnControls)};
  const auto in_spec = [](auto field, const auto& value) {
    return member(&DatasetEntry::spec, member(field, value));
  };
  return {
      key("name", "Its name in the results", member(&DatasetEntry::name, any_text()), NoResult),
      key("task", "A built-in task", in_spec(&DatasetSpec::task, task_syntax()), HashedByPlan),
      key("path", "A file of pairs, or mmlu's questions", in_spec(&DatasetSpec::path, file_path()),
          HashedByPlan),
      key("discover_path", "A separate file for discovery", in_spec(&DatasetSpec::discover_path, file_path()),
          HashedByPlan)
          .only_if(no_control),
      key("columns", "Other names for the file's columns", in_spec(&DatasetSpec::columns, map_of(any_text())),
          HashedByPlan),
      key("bos", "Whether a text prompt starts with BOS", in_spec(&DatasetSpec::bos, flag()), HashedByPlan),
      key("misaligned", "What to do with a pair whose prompts differ in token count",
          in_spec(&DatasetSpec::misaligned, choice(kMisaligned)), Selects),
      key("invalid", "What to do with any row that would be refused",
          in_spec(&DatasetSpec::drop_invalid, either("error", "drop")), Selects),
      key("answer_space", "Whether a text answer without a leading space gets one",
          in_spec(&DatasetSpec::add_answer_space, if_given(either("keep", "add"))), HashedByPlan),
      key("corruption", "The corruption of ioi: abc or swap",
          in_spec(&DatasetSpec::corruption, optional_text()), HashedByPlan),
      key("shots", "The solved questions before each of mmlu's",
          in_spec(&DatasetSpec::shots, if_given(whole_number(0, kMaxShots))), HashedByPlan),
      key("templates", "The patterns of the task `template`",
          in_spec(&DatasetSpec::templates, list(template_syntax())), HashedByPlan),
      key("words", "The word lists that fill the templates",
          in_spec(&DatasetSpec::words, map_of(list(word_syntax()))), HashedByPlan),
      key("metric", "The metric that drives discovery", member(&DatasetEntry::metric, choice(kMetrics)),
          HashedByPlan),
      key("metrics", "The metrics that are evaluated", member(&DatasetEntry::metrics, axis(choice(kMetrics))),
          HashedByPlan),
      key("mean_over", "The prompts that means are taken over",
          member(&DatasetEntry::mean_over_corrupted, either("clean", "corrupted")), HashedByPlan),
      key("align", "Where mean-positional counts positions from",
          member(&DatasetEntry::align_end, either("start", "end")), HashedByPlan),
      key("keep", "Every row, or only the rows that the model gets right",
          member(&DatasetEntry::keep, choice(kKeep)), Selects),
      key("role", "A control is scored with other datasets' circuits",
          member(&DatasetEntry::control, either("task", "control")), Selects),
      key("models", "Only these models, by name", member(&DatasetEntry::models, names_in(&Job::models)),
          Selects),
  };
}

// The file of a method that has one. Its key also chooses the method.
Syntax<CircuitEntry> file_of(Method method) {
  const auto read = [=](const Setting& setting, CircuitEntry& circuit, const Job&) {
    circuit.method = method;
    circuit.path = setting.path();
  };
  const auto write = [=](const CircuitEntry& circuit, const Job&) {
    return circuit.method == method ? Json(circuit.path.string()) : Json();
  };
  return {.read = read, .write = write, .schema = file_path().schema};
}

Restriction<CircuitEntry> methods_with(bool MethodTraits::* trait) {
  std::vector<std::string_view> names = names_of(kMethods | std::views::filter(trait));
  const std::string_view last = names.back();
  names.pop_back();
  return {.holds = [=](const CircuitEntry& entry) { return traits(entry.method).*trait; },
          .refusal =
              std::format("applies only to {}{}{}", join(names, ", "), names.empty() ? "" : " and ", last)};
}

Keys<CircuitEntry> circuit_keys() {
  using Entry = CircuitEntry;
  const Restriction<Entry> discovered{
      .holds = &Entry::is_discovered,
      .refusal = "applies only to a circuit that is discovered, by attribution or by a training"};
  const Restriction<Entry> attributed{
      .holds = &Entry::is_attributed,
      .refusal =
          "applies only to a circuit that is discovered by attribution; a training runs under `patching`"};
  const Restriction<Entry> ranked{.holds = [](const Entry& entry) { return entry.method != Method::File; },
                                  .refusal = "does not apply to a fixed circuit"};
  const Restriction<Entry> imported{
      .holds = [](const Entry& entry) { return entry.method == Method::Scores; },
      .refusal = "applies only to `scores`"};
  const Restriction<Entry> acdc{.holds = [](const Entry& entry) { return entry.method == Method::Acdc; },
                                .refusal = "applies only to acdc"};
  const Restriction<Entry> sized{
      .holds = [=](const Entry& entry) { return ranked.holds(entry) && !acdc.holds(entry); },
      .refusal = "does not apply to a fixed circuit, nor to acdc, which takes `tau`"};
  const Keys<Entry> found_on{
      key("model", "A model, by name", member(&Entry::found_model, if_given(index_in(&Job::models)))),
      key("dataset", "A dataset, by name", member(&Entry::found_dataset, if_given(index_in(&Job::datasets)))),
  };
  return {
      key("name", "Its name in the results", member(&Entry::name, any_text()), NoResult),
      key("method", "How the circuit is found", member(&Entry::method, choice(kMethods)), HashedByPlan),
      key("steps", "The steps of an integration or of a training",
          member(&Entry::steps, if_given(whole_number(1, kMaxSteps))), HashedByPlan)
          .only_if(methods_with(&MethodTraits::has_steps)),
      key("batch", "The rows of each step of a training",
          member(&Entry::batch, if_given(whole_number(1, kMaxBatch))), HashedByPlan)
          .only_if(methods_with(&MethodTraits::has_batch)),
      key("rate", "The learning rate", member(&Entry::rate, if_given(positive_number(kMaxRate))),
          HashedByPlan)
          .only_if(methods_with(&MethodTraits::has_rate)),
      key("tau", "The thresholds of acdc, each of which gives a circuit",
          member(&Entry::sizes, axis(tau_syntax())), HashedByPlan)
          .only_if(acdc),
      key("against", "What attribution compares the clean run with",
          member(&Entry::against, choice(kAgainst)), HashedByPlan)
          .only_if(attributed),
      key("found_on", "Where the circuit is discovered", object(found_on, check_found_on), HashedByPlan)
          .only_if(discovered),
      key("scores", "Another tool's scores, to rank", file_of(Method::Scores), HashedByPlan),
      key("helpful", "The sign of helpful edges in those scores",
          member(&Entry::negated, if_given(either("positive", "negative"))), HashedByPlan)
          .only_if(imported),
      key("file", "A file that holds the circuit", file_of(Method::File), HashedByPlan),
      key("minimality", "Also score the circuit without each member in turn",
          member(&Entry::minimality, flag()), Selects),
      key("models", "Only these models, by name", member(&Entry::models, names_in(&Job::models)), Selects),
      key("datasets", "Only these datasets, by name", member(&Entry::datasets, names_in(&Job::datasets)),
          Selects),
      key("levels", "In place of the job's", member(&Entry::levels, axis(choice(kLevels))), HashedByPlan)
          .only_if(ranked),
      key("sizes", "In place of the job's", member(&Entry::sizes, size_list()), HashedByPlan).only_if(sized),
      key("random_circuits", "In place of the job's",
          member(&Entry::random_circuits, whole_number(0, kMaxRandomCircuits)), Selects),
  };
}

Syntax<Examples> examples_syntax() {
  const Syntax<Examples> counts = object<Examples>({
      key("discover", "Rows to discover circuits on",
          member(&Examples::discover, whole_number(0UZ, kMaxExamples))),
      key("evaluate", "Rows to evaluate circuits on",
          member(&Examples::evaluate, whole_number(1UZ, kMaxExamples))),
  });
  const auto read = [=](const Setting& setting, Examples& examples, const Job& job) {
    examples.all = setting.kind == Setting::Kind::Text;
    if (!examples.all) counts.read(setting, examples, job);
    if (examples.all && setting.scalar != "all")
      setting.fail("expected `all`, or counts as in {discover: 100, evaluate: 256}");
  };
  const auto write = [=](const Examples& examples, const Job& job) {
    return examples.all ? Json("all") : counts.write(examples, job);
  };
  return {.read = read, .write = write, .schema = {{"anyOf", {{{"const", "all"}}, counts.schema}}}};
}

Syntax<std::optional<CacheSettings>> cache_syntax() {
  using Cache = std::optional<CacheSettings>;
  const Syntax<Cache> place = if_given(object<CacheSettings>({
      key("path", "The cache's folder", member(&CacheSettings::path, file_path())).required(),
      key("limit", "Its largest size, such as 50GB",
          member(&CacheSettings::limit,
                 scalar<std::uint64_t>({{"type", {"string", "integer"}}}, &Setting::bytes))),
      key("on_gpu", "Whether to use it on a GPU too, where recomputing is usually faster",
          member(&CacheSettings::on_gpu, flag())),
  }));
  const auto read = [=](const Setting& setting, Cache& cache, const Job& job) {
    // A YAML 1.1 tool that rewrites the job turns `off` into `false`.
    if (setting.kind != Setting::Kind::Text)
      place.read(setting, cache, job);
    else if (setting.scalar != "off" && setting.scalar != "false")
      setting.fail("expected `off`, or a place as in {path: cache, limit: 50GB}");
  };
  const auto write = [=](const Cache& cache, const Job& job) {
    return cache ? place.write(cache, job) : Json("off");
  };
  return {.read = read, .write = write, .schema = {{"anyOf", {{{"enum", {"off", false}}}, place.schema}}}};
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
  Syntax<Job> file =
      object(job, [](const Setting& map, const Job& read, const Job&) { check_has_cells(map, read); });

  Keys<Job> job_keys() const;
};

// The three lists of entries come last, because they take defaults from the other keys.
Keys<Job> Tables::job_keys() const {
  // The manifest leaves these keys out, because it has each entry's own value.
  const auto in_defaults = [](auto field, const auto& value) {
    Syntax<Job> syntax = member(&Job::defaults, member(field, value));
    syntax.write = [](const Job&, const Job&) { return Json(); };
    return syntax;
  };
  const auto note_origin = [](std::string Job::* origin) {
    return [=](const Setting& setting, Job& read, const Job&) { read.*origin = setting.origin(); };
  };
  return {
      key("levels", "What a circuit is made of", in_defaults(&EntryDefaults::levels, axis(choice(kLevels))),
          HashedByPlan),
      key("rankings", "How scores are ordered", member(&Job::rankings, axis(choice(kRankings))),
          HashedByPlan),
      key("sizes", "Counts, percentages, mib or smallest",
          then(in_defaults(&EntryDefaults::sizes, size_list()), note_origin(&Job::sizes_origin)),
          HashedByPlan),
      key("interventions", "Which edges are fixed, and to what",
          member(&Job::interventions, axis(choice(kInterventions))), HashedByPlan),
      key("maps", "The patching maps to make",
          then(member(&Job::maps, or_none(axis(choice(kMaps)))), note_origin(&Job::maps_origin)),
          HashedByPlan),
      key("seeds", "Each seed draws its own rows",
          member(&Job::seeds, axis(whole_number<std::uint64_t>(0, std::numeric_limits<std::int64_t>::max()))),
          HashedByPlan),
      key("examples", "Disjoint draws for each seed, or every row for both",
          then(member(&Job::examples, examples_syntax()), note_origin(&Job::examples_origin)), HashedByPlan),
      key("random_circuits", "How many random circuits of the same size each circuit is tested against",
          in_defaults(&EntryDefaults::random_circuits, whole_number(0, kMaxRandomCircuits)), Selects),
      key("threshold", "The fraction that a verdict tests",
          then(member(&Job::threshold, scalar<double>({{"type", "number"}}, &threshold_of)),
               [](const Setting&, Job& read, const Job&) { read.default_threshold = false; }),
          NoResult),
      key("criterion", "What must meet the threshold", member(&Job::criterion, choice(kCriteria)), NoResult),
      key("dtype", "The precision of the weights", in_defaults(&EntryDefaults::dtype, choice(kPrecisions)),
          HashedByPlan),
      key("device", "Where to compute", member(&Job::device, choice(kDevices)), HashedByPlan),
      key("cache", "Where activations are kept for later jobs", member(&Job::cache, cache_syntax()),
          NoResult),
      key("models", "Hub ids or folders",
          member(&Job::models, entry_list(object(model, complete_model), kMaxEntries, {{"type", "string"}})),
          HashedByPlan)
          .required(),
      key("datasets", "Built-in tasks or files of pairs",
          member(&Job::datasets,
                 entry_list(object(dataset, complete_dataset), kMaxEntries, {{"type", "string"}})),
          HashedByPlan)
          .required(),
      key("circuits", "Methods, or files of scores or of circuits",
          member(&Job::circuits,
                 or_none(entry_list(object(circuit, complete_circuit), kMaxCells, choice(kMethods).schema))),
          HashedByPlan),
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
  resolved.emplace("circuits", Json::array());  // a job without this key would get the default method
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
    for (const auto& row : keys)
      declared.push_back({.name = std::format("{}{}", prefix, row.name), .effect = row.effect});
  };
  add("", syntax::tables().job);
  add("models.", syntax::tables().model);
  add("datasets.", syntax::tables().dataset);
  add("circuits.", syntax::tables().circuit);
  return declared;
}

}  // namespace circuitsweep
