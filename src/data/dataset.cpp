#include "data/dataset.h"

#include <algorithm>
#include <array>
#include <format>
#include <ranges>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "readers/pair_file.h"
#include "readers/records.h"
#include "tasks/built_in.h"

namespace circuitsweep {
namespace {

// A built-in task. A new task needs a row in kTasks, and its options need rows in check_options.
struct TaskTraits {
  std::string_view name;
  Metric metric = Metric::LogitDiff;
  Misaligned misaligned = Misaligned::Error;
  Generator (*generator)(const DatasetSpec&) = nullptr;  // Null if the rows are read from `path`.
};

constexpr auto kTasks = std::to_array<TaskTraits>({
    {.name = "ioi",
     .generator =
         [](const auto& spec) { return ioi_task(spec.corruption.empty() ? "abc" : spec.corruption); }},
    {.name = "greater-than",
     .metric = Metric::ProbDiff,
     .generator = [](const auto&) { return greater_than_task(); }},
    {.name = "sva", .generator = [](const auto&) { return sva_task(); }},
    {.name = "capitals",
     .metric = Metric::LogProbDiff,
     .misaligned = Misaligned::Align,
     .generator = [](const auto&) { return capitals_task(); }},
    {.name = "addition",
     .metric = Metric::LogProbDiff,
     .generator = [](const auto&) { return addition_task(); }},
    {.name = "induction", .generator = [](const auto&) { return induction_task(); }},
    {.name = "mmlu"},
    {.name = "template",
     .generator = [](const auto& spec) { return template_generator(spec.templates, spec.words); }},
});

// A file of pairs has no task, and gets the default traits.
TaskTraits task_traits(std::string_view name) {
  const auto* task = std::ranges::find(kTasks, name, &TaskTraits::name);
  return task == kTasks.end() ? TaskTraits() : *task;
}

bool reads_files(const DatasetSpec& spec) { return task_traits(spec.task).generator == nullptr; }

void check_options(const DatasetSpec& spec) {
  const std::vector<std::string_view> tasks = task_names();
  if (!spec.task.empty() && !std::ranges::contains(tasks, spec.task)) {
    throw InputError(std::format("there is no task {}; did you mean `{}`?", quote(spec.task),
                                 nearest_word(spec.task, tasks)));
  }
  const std::string kind = spec.task.empty() ? "a file of pairs" : "the task " + spec.task;
  for (const auto& [key, given, applies] :
       {std::tuple("path", !spec.path.empty(), reads_files(spec)),
        std::tuple("discover_path", !spec.discover_path.empty(), reads_files(spec)),
        std::tuple("columns", !spec.columns.empty(), spec.task.empty()),
        std::tuple("corruption", !spec.corruption.empty(), spec.task == "ioi"),
        std::tuple("shots", spec.shots.has_value(), spec.task == "mmlu"),
        std::tuple("templates", !spec.templates.empty(), spec.task == "template"),
        std::tuple("words", !spec.words.empty(), spec.task == "template")}) {
    if (given && !applies) throw InputError(std::format("`{}` does not apply to {}", key, kind));
  }
  if (reads_files(spec) && spec.path.empty()) throw InputError(std::format("{} needs a `path`", kind));
  if (spec.task == "template" && spec.templates.empty()) throw InputError("it needs `templates`");
}

// Fills a dataset with kGeneratedRows rows whose clean prompts differ, or with as many as the task has.
void generate_rows(const Generator& generator, Dataset& dataset) {
  constexpr std::size_t kMostTries = 16 * kGeneratedRows;  // By then a small task has shown all its prompts.
  std::vector<std::size_t> indices;                        // The generator's index for each row.
  std::unordered_set<std::string> seen;
  for (std::size_t index = 0; indices.size() < kGeneratedRows && index < kMostTries; ++index) {
    Row row = generator(index, 0, {});
    if (!seen.insert(std::get<std::string>(row.clean)).second) continue;
    row.record = std::ssize(indices);
    indices.push_back(index);
    dataset.rows.push_back(std::move(row));
  }
  dataset.substitute = [generator, indices](std::size_t record, int attempt, const WordLength& length) {
    Row row = generator(indices.at(record), attempt, length);
    row.record = static_cast<std::int64_t>(record);
    return row;
  };
}

std::vector<Row> read_rows(const DatasetSpec& spec, const std::filesystem::path& path) {
  if (!spec.task.empty()) return read_questions(path, spec.shots.value_or(0), spec.drop_invalid);
  return read_pairs(path, {.columns = spec.columns,
                           .needs_answers = spec.needs_answers,
                           .needs_incorrect = spec.needs_incorrect,
                           .keep_bad = spec.drop_invalid});
}

}  // namespace

void set_needs(DatasetSpec& spec, std::span<const Metric> metrics) {
  const auto any = [&](auto holds) {
    return std::ranges::any_of(metrics | std::views::transform([](Metric metric) { return traits(metric); }),
                               holds);
  };
  spec.needs_answers = any(&MetricTraits::needs_answers);
  spec.needs_incorrect = any(&MetricTraits::needs_incorrect);
  spec.needs_one_token = any(compares_one_token);
  spec.needs_whole_answers = any(&MetricTraits::reads_whole_answers);
}

std::vector<std::string_view> task_names() {
  return {std::from_range, kTasks | std::views::transform(&TaskTraits::name)};
}

Metric default_metric(std::string_view task) { return task_traits(task).metric; }

Misaligned default_misaligned(std::string_view task) { return task_traits(task).misaligned; }

Dataset read_dataset(const DatasetSpec& spec) {
  Dataset dataset{.spec = spec};
  with_origin("dataset " + quote(spec.name), [&] {
    check_options(spec);
    if (!reads_files(spec)) generate_rows(task_traits(spec.task).generator(spec), dataset);
  });
  if (reads_files(spec)) dataset.rows = read_rows(spec, spec.path);
  dataset.main_rows = dataset.rows.size();
  if (!spec.discover_path.empty())
    dataset.rows.append_range(read_rows(spec, spec.discover_path) | std::views::as_rvalue);
  return dataset;
}

bool needs_tokenizer(const Dataset& dataset) {
  const auto is_text = [](const auto& value) { return std::holds_alternative<std::string>(value); };
  return std::ranges::any_of(dataset.rows, [&](const Row& row) { return !row.fault && is_text(row.clean); });
}

std::string row_origin(const Dataset& dataset, std::size_t index) {
  const DatasetSpec& spec = dataset.spec;
  const Row& row = dataset.rows.at(index);
  if (!reads_files(spec)) return std::format("{}, row {}", spec.name, row.record + 1);
  return record_origin(index < dataset.main_rows ? spec.path : spec.discover_path, row.record, row.line);
}

}  // namespace circuitsweep
