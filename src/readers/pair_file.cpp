#include "readers/pair_file.h"

#include <algorithm>
#include <format>
#include <optional>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "readers/fields.h"
#include "readers/records.h"

namespace circuitsweep {
namespace {

// Each field with the columns that may hold it, in order of preference.
const std::map<std::string_view, std::vector<std::string>> kFields{
    {"clean", {"clean", "prompt"}},
    {"corrupted",
     {"corrupted", "corrupt", "corrupted_prompt", "s2_io_flip_counterfactual.prompt",
      "symbol_counterfactual.prompt", "random_counterfactual.prompt"}},
    {"correct", {"correct", "answers", "answer"}},
    {"incorrect", {"incorrect", "wrong_answers", "corrupted_answer"}},
    {"correct_idx", {"correct_idx"}},
    {"incorrect_idx", {"incorrect_idx"}},
    {"label", {"label"}},
    {"group", {"group"}},
    {"positions", {"positions"}}};

constexpr std::string_view kPredictTag = "<predict>";
constexpr int kYears = 100;  // in a century

// Whether the answers are exactly the two-digit years from `first` up to `end`, in order.
bool are_years(const std::vector<Answer>& answers, int first, int end) {
  const auto text = [](int year) { return Answer(std::format("{:02}", year)); };
  return first < end &&
         std::ranges::equal(answers, std::views::iota(first, end) | std::views::transform(text));
}

// auto-circuit's greater-than file lists every year as text, though a tokenizer may write some years whole.
void recognise_years(Row& row) {
  const int first_later = static_cast<int>(row.incorrect.size());
  if (century_of(row.clean).empty() || century_of(row.corrupted).empty() ||
      !are_years(row.incorrect, 0, first_later) || !are_years(row.correct, first_later, kYears))
    return;
  row.start_year = first_later - 1;
  row.correct.clear();
  row.incorrect.clear();
}

bool starts_with_space(const Prompt& prompt) {
  const auto* text = std::get_if<std::string>(&prompt);
  return text != nullptr && text->starts_with(' ');
}

// Whether the prompt is the text of a list of numbers, such as "[464, 4771]" or "[464 4771]".
bool spells_ids(const Prompt& prompt) {
  const std::string_view text = trim(std::get<std::string>(prompt));
  return text.starts_with('[') && text.ends_with(']') &&
         text.find_first_not_of("0123456789, \n", 1) == text.size() - 1;
}

// Whether the cell is how Python prints a tuple or a set of strings, or a list of NumPy's strings.
bool spells_other_collection(std::string_view cell) {
  const bool enclosed = (cell.starts_with('(') && cell.ends_with(')')) ||
                        (cell.starts_with('{') && cell.ends_with('}') && !cell.contains(':'));
  return (enclosed && (cell[1] == '\'' || cell[1] == '"')) || cell.contains("np.str_(");
}

// Reads one token id, or a list of them.
std::vector<Token> token_ids(const Json& value, std::string_view field) {
  if (!value.is_array()) return {whole_number(value, field)};
  const auto token = [&](const Json& id) { return whole_number(id, field); };
  return value | std::views::transform(token) | std::ranges::to<std::vector>();
}

class PairRecord {
 public:
  PairRecord(const Record& record, const PairOptions& options)
      : record_(record),
        columns_(options.columns),
        needs_answers_(options.needs_answers),
        needs_incorrect_(options.needs_incorrect) {}

  Row row() const {
    Row row{.clean = prompt("clean"), .corrupted = prompt("corrupted")};
    try {
      add_answers(row);
    } catch (const InputError&) {
      if (needs_answers_) throw;
      row.correct.clear();
      row.incorrect.clear();
    }
    if (record_.from_csv) check_csv_prompts(row);
    if (needs_answers_) check_answers(row);
    if (const Json* group = field("group")) row.group = trim(plain(*group));
    try {
      row.positions = positions();
    } catch (const InputError& error) {
      row.positions_fault = error.what();
    }
    row.labelled_tokens = record_.labelled_tokens;
    return row;
  }

 private:
  // column() and field() return null if the record has no such value.
  const Json* column(std::string_view name) const {
    const Json* value = find_column(record_.fields, name);
    return value != nullptr && !value->is_null() ? value : nullptr;
  }

  const Json* field(const std::string& name) const {
    if (const auto mapped = columns_.find(name); mapped != columns_.end()) {
      if (!find_column(record_.fields, mapped->second)) {
        throw InputError(std::format("`columns` maps `{}` to {}, which is not among the columns: {}", name,
                                     quote(mapped->second), column_list(record_.fields)));
      }
      return column(mapped->second);
    }
    for (const std::string& candidate : kFields.at(name)) {
      if (find_column(record_.fields, candidate)) return column(candidate);
    }
    return nullptr;
  }

  bool has_field(const std::string& name) const {
    const auto present = [&](const std::string& candidate) {
      return find_column(record_.fields, candidate) != nullptr;
    };
    return columns_.contains(name) || std::ranges::any_of(kFields.at(name), present);
  }

  // Every CSV cell is text, so these mistakes would otherwise be scored as part of a prompt.
  void check_csv_prompts(const Row& row) const {
    const bool spaced = starts_with_space(row.clean);
    if (spaced != starts_with_space(row.corrupted)) {
      throw InputError(
          "only one of the prompts starts with a space; remove any space after a delimiter, or use JSON "
          "Lines "
          "if it is meant");
    }
    // A text answer may well start with a space, but a token id does so only in a padded row.
    const std::vector<Answer>& given = needs_answers_ && row.incorrect.empty() ? row.correct : row.incorrect;
    const bool has_ids = !given.empty() && !std::holds_alternative<std::string>(given.front());
    if (record_.padded && spaced && has_ids) throw InputError(std::string(kPaddedRow));
    if ((has_ids || given.empty()) && spells_ids(row.clean) && spells_ids(row.corrupted)) {
      throw InputError(
          "the prompts look like lists of token ids, but a prompt in a CSV file is text; save the file as "
          "JSON "
          "Lines or Parquet");
    }
  }

  void check_answers(const Row& row) const {
    if (row.start_year || (!row.correct.empty() && (!row.incorrect.empty() || !needs_incorrect_))) return;
    const std::string side = row.correct.empty() ? "correct" : "incorrect";
    std::string message = missing_answer(!row.correct.empty());
    if (!has_field(side) && !has_field(side + "_idx")) {
      message += std::format(
          "; the columns are {}. Name the answers' columns, as in `columns: {{correct: NAME, incorrect: "
          "NAME}}` for text, or `columns: {{correct_idx: NAME, incorrect_idx: NAME}}` for token ids",
          column_list(record_.fields));
      if (!century_of(row.clean).empty())
        message += ", or `columns: {label: NAME}` for greater-than's start year";
    }
    throw BadRow(row_cause::kMissingAnswer, message);
  }

  void add_answers(Row& row) const {
    if (columns_.contains("label")) {
      row.start_year = mapped_year(row);
      return;
    }
    row.correct = answers("correct", "correct_idx");
    row.incorrect = answers("incorrect", "incorrect_idx");
    if (row.correct.empty() && row.incorrect.empty()) add_implied_answers(row);
    recognise_years(row);
  }

  int mapped_year(const Row& row) const {
    const Json* label = field("label");
    if (label == nullptr) throw BadRow(row_cause::kMissingAnswer, "no `label`");
    const std::string digits = plain(*label);
    const int year =
        whole_number(digits.size() == 2 && digits[0] == '0' ? digits.substr(1) : digits, "label");
    if (year >= kYears || century_of(row.clean).empty()) {
      throw InputError(
          std::format("`label` is {}, but must be the last two digits of a start year, and the prompt must "
                      "end in its century",
                      year));
    }
    return year;
  }

  Prompt prompt(const std::string& name) const {
    const Json* value = field(name);
    if (value == nullptr && has_field(name))
      throw BadRow(row_cause::kEmptyPrompt, std::format("no {}; its cell is empty", quote(name)));
    if (value == nullptr) {
      throw InputError(
          std::format("no {}; the columns are {}. Name the right one, as in `columns: {{{}: NAME}}`",
                      quote(name), column_list(record_.fields), name));
    }
    if (value->is_string()) {
      if (!value->get_ref<const std::string&>().contains(kPredictTag)) return value->get<std::string>();
      throw InputError(std::format(
          "`{}` has a {} tag; end the prompt before it, and put the answer in `correct`", name, kPredictTag));
    }
    const auto is_no_id = [](const Json& item) {
      return item.is_structured() || (item.is_string() && !parse_number<double>(trim(plain(item))));
    };
    if (value->is_object() || (value->is_array() && std::ranges::any_of(*value, is_no_id))) {
      throw InputError(std::format(
          "`{0}` must be text or a list of token ids; the columns are {1:.300}. Name a nested one, as in "
          "`columns: {{{0}: NAME}}`, or save a table by rows, as pandas does with orient=\"records\"",
          name, column_list(record_.fields)));
    }
    if (!value->is_array()) throw InputError(std::format("`{}` must be text or a list of token ids", name));
    return token_ids(*value, name);
  }

  // The value as a list. A CSV cell may hold a list, but a text answer such as "[1]" is not taken for a list.
  Json list(const Json& value, std::string_view name) const {
    if (value.is_array()) return value;
    if (record_.from_csv) {
      const std::string cell(trim(plain(value)));
      const bool of_text = cell.starts_with("[\"") || cell.starts_with("['");
      if (cell.starts_with('[') && cell.ends_with(']') && (name.ends_with("_idx") || of_text))
        return parse_cell(cell, name);
      if (spells_other_collection(cell)) {
        throw InputError(std::format(
            R"(`{}` holds {}; write a list as [" is", " was"], or use JSON Lines if this text is meant)",
            name, quote(cell)));
      }
    }
    return Json::array({value});
  }

  // If a row has both text and ids, `columns` decides. By default the text wins, since it suits any model.
  std::vector<Answer> answers(const std::string& text_name, const std::string& id_name) const {
    const Json* text =
        columns_.contains(id_name) && !columns_.contains(text_name) ? nullptr : field(text_name);
    const Json* ids = text == nullptr ? field(id_name) : nullptr;
    std::vector<Answer> found;
    for (const Json& answer : ids ? list(*ids, id_name) : Json())
      found.emplace_back(token_ids(answer, id_name));
    for (const Json& answer : text ? list(*text, text_name) : Json()) {
      if (!answer.is_string()) {
        throw InputError(
            std::format("`{}` holds {:.80}, which is not text; put it in quotes, or token ids in `{}`",
                        text_name, plain(answer), id_name));
      }
      found.emplace_back(answer.get<std::string>());
    }
    return found;
  }

  std::map<std::string, int> positions() const {
    const Json* value = field("positions");
    if (value == nullptr) return {};
    const Json named = value->is_string() ? parse_cell(plain(*value), "positions") : *value;
    if (!named.is_object()) throw InputError("`positions` must map names to token positions");
    std::map<std::string, int> found;
    for (const auto& [name, position] : named.items()) {
      if (!position.is_null()) found[name] = whole_number(position, "positions");
    }
    return found;
  }

  // In MIB's multiple-choice layout, the label of the correct option.
  std::optional<std::string> chosen_label(const std::string& prefix) const {
    const Json* labels = column(prefix + "choices.label");
    const Json* key = column(prefix + "answerKey");
    if (labels == nullptr || key == nullptr) return std::nullopt;
    const std::size_t index = whole_number(*key, "answerKey");
    if (!labels->is_array() || index >= labels->size())
      throw InputError("`answerKey` is not among the choices");
    return plain((*labels)[index]);
  }

  std::optional<std::string> text(std::string_view name, std::string_view prefix = "") const {
    const Json* value = column(name);
    return value ? std::optional(std::string(prefix) + plain(*value)) : std::nullopt;
  }

  // Finds the answers in MIB's IOI, multiple-choice and arithmetic files, and in EAP-IG's greater-than file.
  void add_implied_answers(Row& row) const {
    const auto take = [&](const std::optional<std::string>& right, const std::optional<std::string>& wrong) {
      if (!right || !wrong) return false;
      row.correct = {*right};
      row.incorrect = {*wrong};
      return true;
    };
    if (take(text("metadata.indirect_object", " "), text("metadata.subject", " "))) return;
    row.answers_as_written = take(chosen_label(""), chosen_label("symbol_counterfactual."));
    if (row.answers_as_written || take(text("label"), text("random_counterfactual.label"))) return;
    const auto label = text("label");
    const std::string_view century = century_of(row.clean);
    if (!label || label->size() > 2 || century.empty()) return;
    const auto year = parse_number<unsigned>(*label);
    if (year && std::get<std::string>(row.clean).contains(std::format("{}{:02}", century, *year)))
      row.start_year = *year;
  }

  const Record& record_;
  const Columns& columns_;
  bool needs_answers_;
  bool needs_incorrect_;
};

}  // namespace

std::vector<Row> read_pairs(const std::filesystem::path& path, const PairOptions& options) {
  const Columns& columns = options.columns;
  const std::vector<std::string_view> fields(std::from_range, std::views::keys(kFields));
  for (const auto& [field, column] : columns) {
    if (kFields.contains(field)) continue;
    throw InputError(std::format("{}: `columns` maps {}, which is not a field; did you mean `{}`?",
                                 path.string(), quote(field), nearest_word(field, fields)));
  }
  const CsvHeader header{columns.contains("clean") ? std::vector{column_key(columns.at("clean"))}
                                                   : kFields.at("clean")};
  return read_records(path, header, options.keep_bad,
                      [&](const Record& record) { return PairRecord(record, options).row(); });
}

}  // namespace circuitsweep
