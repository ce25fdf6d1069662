#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "circuitsweep/metric.h"
#include "readers/row.h"
#include "tasks/templates.h"

// Data goes through read_dataset once, Encoder::encode once per model, and draw_rows once per seed.
namespace circuitsweep {

// What becomes of a pair whose prompts differ in token count.
enum class Misaligned { Error, Drop, Align };

// A dataset as a job describes it. read_dataset refuses an option that does not apply to it.
struct DatasetSpec {
  std::string name;
  std::string task;                            // one of task_names(); empty for a file of pairs
  std::filesystem::path path;                  // a file of pairs, or mmlu's questions
  std::filesystem::path discover_path;         // optional: a second such file, for discovery
  std::map<std::string, std::string> columns;  // our field -> the file's column, dotted where nested
  bool bos = true;
  Misaligned misaligned = Misaligned::Error;
  bool drop_invalid = false;             // `invalid: drop`
  std::optional<bool> add_answer_space;  // `answer_space`; empty if the job does not say

  // What the run reads of the answers. The last three matter only where the first is set.
  bool needs_answers = true;         // the correct answers
  bool needs_incorrect = true;       // the incorrect ones too
  bool needs_one_token = true;       // single tokens, so one token must tell the two sides apart
  bool needs_whole_answers = false;  // every token of each answer

  std::string corruption;           // ioi: abc (where empty) or swap
  std::optional<int> shots;         // mmlu
  std::vector<Template> templates;  // template
  WordLists words;                  // template
};

constexpr bool compares_one_token(const MetricTraits& metric) {
  return metric.needs_answers && !metric.reads_whole_answers;
}

// Sets what the dataset needs of its answers, for a run that reads `metrics`.
void set_needs(DatasetSpec& spec, std::span<const Metric> metrics);

std::vector<std::string_view> task_names();
Metric default_metric(std::string_view task);          // logit_diff if `task` is empty
Misaligned default_misaligned(std::string_view task);  // Error if `task` is empty

struct Dataset {
  DatasetSpec spec;
  std::vector<Row> rows;      // The rows of `path` or the task, then the rows of `discover_path`.
  std::size_t main_rows = 0;  // The number of rows that are not from `discover_path`.
  Generator substitute;  // For a generated task: redraws a row whose prompts a tokenizer does not line up.
};

// Throws InputError, which lists the bad rows.
Dataset read_dataset(const DatasetSpec& spec);

bool needs_tokenizer(const Dataset& dataset);

// A row's place, for messages: "pairs.csv, line 7", "pairs.parquet, row 7" or "ioi, row 7".
std::string row_origin(const Dataset& dataset, std::size_t index);

}  // namespace circuitsweep
