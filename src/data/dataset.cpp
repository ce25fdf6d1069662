#include "data/dataset.h"

#include <algorithm>
#include <format>
#include <iterator>
#include <tuple>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "readers/pair_file.h"
#include "readers/questions.h"
#include "readers/records.h"
#include "tasks/generator.h"
#include "tasks/tasks.h"

namespace circuitsweep {
namespace {

bool reads_files(const DatasetSpec& spec) { return spec.task.empty() || spec.task == "mmlu"; }

void check_options(const DatasetSpec& spec) {
  const std::vector<std::string_view> tasks = task_names();
  if (!spec.task.empty() && std::ranges::count(tasks, spec.task) == 0) {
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

Generator generator_for(const DatasetSpec& spec) {
  if (spec.task == "ioi") return ioi_task(spec.corruption.empty() ? "abc" : spec.corruption);
  if (spec.task == "greater-than") return greater_than_task();
  if (spec.task == "sva") return sva_task();
  return template_generator(spec.templates, spec.words);
}

std::vector<Row> read_rows(const DatasetSpec& spec, const std::filesystem::path& path) {
  return spec.task.empty() ? read_pairs(path, spec.columns) : read_questions(path, spec.shots.value_or(0));
}

}  // namespace

std::vector<std::string_view> task_names() { return {"ioi", "greater-than", "sva", "mmlu", "template"}; }

Metric default_metric(std::string_view task) {
  return task == "greater-than" ? Metric::ProbDiff : Metric::LogitDiff;
}

Dataset read_dataset(const DatasetSpec& spec) {
  Dataset dataset{.spec = spec};
  try {
    check_options(spec);
    if (!reads_files(spec)) {
      auto [rows, substitute] = generate_rows(generator_for(spec));
      dataset.rows = std::move(rows);
      dataset.substitute = std::move(substitute);
    }
  } catch (const InputError& error) {
    throw InputError(std::format("dataset {}: {}", quote(spec.name), error.what()));
  }
  if (reads_files(spec)) dataset.rows = read_rows(spec, spec.path);
  dataset.main_rows = dataset.rows.size();
  if (!spec.discover_path.empty())
    std::ranges::move(read_rows(spec, spec.discover_path), std::back_inserter(dataset.rows));
  return dataset;
}

bool needs_tokenizer(const Dataset& dataset) {
  const auto is_text = [](const auto& value) { return std::holds_alternative<std::string>(value); };
  return std::ranges::any_of(dataset.rows, [&](const Row& row) {
    return is_text(row.clean) || is_text(row.corrupted) || std::ranges::any_of(row.correct, is_text) ||
           std::ranges::any_of(row.incorrect, is_text);
  });
}

std::string row_origin(const Dataset& dataset, std::size_t index) {
  const DatasetSpec& spec = dataset.spec;
  const Row& row = dataset.rows.at(index);
  if (!reads_files(spec)) return std::format("{}, row {}", spec.name, row.record + 1);
  return record_origin(index < dataset.main_rows ? spec.path : spec.discover_path, row.record, row.line);
}

}  // namespace circuitsweep
