#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "circuitsweep/intervention.h"
#include "circuitsweep/pair.h"

// Data goes through three steps: read_dataset (once), Encoder::encode (once a model; encoder.h) and
// draw_rows (once a seed; draw.h).
namespace circuitsweep {

// Patterns with slots that word lists fill, such as "{name1} met {name2}". docs/data.md has the syntax.
struct Template {
  std::string clean;
  std::string corrupted;
  std::vector<std::string> correct;
  std::vector<std::string> incorrect;
  std::string group;  // empty: the template's number
};

using Word = std::map<std::string, std::string>;  // its forms, by name; a plain word has the one form ""
using WordLists = std::map<std::string, std::vector<Word>>;

// A dataset as a job describes it. read_dataset refuses an option that does not apply to it.
struct DatasetSpec {
  std::string name;
  std::string task;                     // ioi, greater-than, sva, mmlu or template; empty for a file of pairs
  std::filesystem::path path;           // a file of pairs, or mmlu's questions
  std::filesystem::path discover_path;  // optional: a second such file, for discovery
  std::map<std::string, std::string> columns;  // our field -> the file's column, dotted where nested
  bool bos = true;
  bool drop_misaligned = false;  // `misaligned: drop`
  bool needs_answers = true;     // false where the only metric is kl

  std::string corruption;           // ioi: abc (where empty) or swap
  std::optional<int> shots;         // mmlu
  std::vector<Template> templates;  // template
  WordLists words;                  // template
};

std::vector<std::string_view> task_names();
Metric default_metric(std::string_view task);  // logit_diff where `task` is empty

using Prompt = std::variant<std::string, std::vector<Token>>;
using Answer = std::variant<std::string, Token>;

// A named place in a task's text prompts, in bytes. The encoder makes it a position.
struct Mark {
  std::string name;
  std::size_t clean = 0;
  std::optional<std::size_t> corrupted;
};

// One example, before it meets a tokenizer.
struct Row {
  Prompt clean;
  Prompt corrupted;
  std::vector<Answer> correct;
  std::vector<Answer> incorrect;
  std::optional<int> start_year;  // greater-than, in place of answers: the two digits to exceed
  std::string group;
  std::map<std::string, int> positions;  // not counting BOS
  std::vector<Mark> marks;
  std::int64_t record = 0;  // in its file, from 0
  std::int64_t line = 0;    // in its file, from 1; 0 where the format has no lines
};

using WordLength = std::function<std::size_t(const std::string& word)>;  // in tokens

struct Dataset {
  DatasetSpec spec;
  std::vector<Row> rows;      // those of `path` or the task, then those of `discover_path`
  std::size_t main_rows = 0;  // how many are not from `discover_path`
  // Generated tasks only: another row for this index, for a tokenizer under which the first does not align.
  std::function<Row(std::size_t index, int attempt, const WordLength& length)> substitute;
};

// Throws InputError, which lists the bad rows.
Dataset read_dataset(const DatasetSpec& spec);

bool needs_tokenizer(const Dataset& dataset);

// For messages: "pairs.csv, line 7", "pairs.parquet, row 7" or "ioi, row 7".
std::string row_origin(const Dataset& dataset, std::size_t index);

}  // namespace circuitsweep
