#include "readers/pair_file.h"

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
    {"group", {"group"}},
    {"positions", {"positions"}}};

class PairRecord {
 public:
  PairRecord(const Record& record, const Columns& columns) : record_(record), columns_(columns) {}

  Row row() const {
    Row row{.record = record_.index, .line = record_.line};
    row.clean = prompt("clean");
    row.corrupted = prompt("corrupted");
    row.correct = answers("correct", "correct_idx");
    row.incorrect = answers("incorrect", "incorrect_idx");
    if (row.correct.empty() && row.incorrect.empty()) add_implied_answers(row);
    if (const Json* group = field("group")) row.group = trim(plain(*group));
    row.positions = positions();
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
      if (!find_column(record_.fields, mapped->second)) fail_missing(mapped->second);
      return column(mapped->second);
    }
    for (const std::string& candidate : kFields.at(name)) {
      if (find_column(record_.fields, candidate)) return column(candidate);
    }
    return nullptr;
  }

  [[noreturn]] void fail_missing(std::string_view name) const {
    std::vector<std::string> filled;
    for (const auto& [key, value] : record_.fields.items()) {
      if (!value.is_null()) filled.push_back(key);
    }
    throw InputError(std::format("no {}; the row has {:.200}", quote(name), std::format("{}", filled)));
  }

  Prompt prompt(const std::string& name) const {
    const Json* value = field(name);
    if (value == nullptr) fail_missing(name);
    if (value->is_string()) return value->get<std::string>();
    if (!value->is_array()) throw InputError(std::format("`{}` must be text or a list of token ids", name));
    const auto token = [&](const Json& id) { return whole_number(id, name); };
    return *value | std::views::transform(token) | std::ranges::to<std::vector>();
  }

  // The value as a list. A CSV cell may hold a list, but a text answer such as "[1]" is not taken for a list.
  Json list(const Json& value, std::string_view name) const {
    if (value.is_array()) return value;
    if (record_.from_csv) {
      const std::string cell(trim(plain(value)));
      const bool of_text = cell.starts_with("[\"") || cell.starts_with("['");
      if (cell.starts_with('[') && cell.ends_with(']') && (name.ends_with("_idx") || of_text))
        return parse_cell(cell, name);
    }
    return Json::array({value});
  }

  // If a row has both text and ids, `columns` decides. By default the text wins, since it suits any model.
  std::vector<Answer> answers(const std::string& text_name, const std::string& id_name) const {
    const Json* text =
        columns_.contains(id_name) && !columns_.contains(text_name) ? nullptr : field(text_name);
    const Json* ids = text == nullptr ? field(id_name) : nullptr;
    std::vector<Answer> found;
    for (const Json& id : ids ? list(*ids, id_name) : Json()) found.emplace_back(whole_number(id, id_name));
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
    for (const auto& [right, wrong] :
         {std::pair(text("metadata.indirect_object", " "), text("metadata.subject", " ")),
          std::pair(chosen_label(""), chosen_label("symbol_counterfactual.")),
          std::pair(text("label"), text("random_counterfactual.label"))}) {
      if (!right || !wrong) continue;
      row.correct = {*right};
      row.incorrect = {*wrong};
      return;
    }
    const auto label = text("label");
    const auto* clean = std::get_if<std::string>(&row.clean);
    if (!label || label->empty() || label->size() > 2 || clean == nullptr || clean->size() < 3) return;
    const std::string year = std::format("{}{:0>2}", clean->substr(clean->size() - 3), *label);
    if (year[0] == ' ' && year.find_first_not_of("0123456789", 1) == std::string::npos &&
        clean->contains(year)) {
      row.start_year = std::stoi(*label);
    }
  }

  const Record& record_;
  const Columns& columns_;
};

}  // namespace

std::vector<Row> read_pairs(const std::filesystem::path& path, const Columns& columns) {
  const std::vector<std::string_view> fields(std::from_range, std::views::keys(kFields));
  for (const auto& [field, column] : columns) {
    if (kFields.contains(field)) continue;
    throw InputError(std::format("{}: `columns` maps {}, which is not a field; did you mean `{}`?",
                                 path.string(), quote(field), nearest_word(field, fields)));
  }
  const CsvHeader header{columns.contains("clean") ? std::vector{column_key(columns.at("clean"))}
                                                   : kFields.at("clean")};
  std::vector<Row> rows;
  for_each_record(path, header,
                  [&](const Record& record) { rows.push_back(PairRecord(record, columns).row()); });
  return rows;
}

}  // namespace circuitsweep
