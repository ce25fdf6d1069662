#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "circuitsweep/metric.h"
#include "readers/row.h"
#include "tasks/templates.h"

// Data goes through read_dataset once, Encoder::encode once per model, and draw_rows once per seed.
namespace circuitsweep {

// A dataset as a job describes it. read_dataset refuses an option that does not apply to it.
struct DatasetSpec {
  std::string name;
  std::string task;                     // ioi, greater-than, sva, mmlu or template; empty for a file of pairs
  std::filesystem::path path;           // a file of pairs, or mmlu's questions
  std::filesystem::path discover_path;  // optional: a second such file, for discovery
  std::map<std::string, std::string> columns;  // our field -> the file's column, dotted where nested
  bool bos = true;
  bool drop_misaligned = false;          // `misaligned: drop`
  bool drop_invalid = false;             // `invalid: drop`
  std::optional<bool> add_answer_space;  // `answer_space`; empty if the job does not say
  bool needs_answers = true;             // false where the only metric is kl

  std::string corruption;           // ioi: abc (where empty) or swap
  std::optional<int> shots;         // mmlu
  std::vector<Template> templates;  // template
  WordLists words;                  // template
};

std::vector<std::string_view> task_names();
Metric default_metric(std::string_view task);  // logit_diff if `task` is empty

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
