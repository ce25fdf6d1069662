#include "tasks/built_in.h"

#include <format>
#include <string>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "readers/fields.h"
#include "readers/records.h"

namespace circuitsweep {
namespace {

struct Question {
  std::string text;
  std::vector<std::string> options;
  int answer = 0;
};

Question question(const Json& fields) {
  const auto cell = [&](std::string_view name) {
    const Json* value = find_column(fields, name);
    if (value == nullptr || value->is_null()) throw InputError(std::format("no `{}`", name));
    return std::string(trim(plain(*value)));
  };
  Question read{.text = cell("question")};
  if (const Json* choices = find_column(fields, "choices")) {
    const Json options = choices->is_string() ? parse_cell(plain(*choices), "choices") : *choices;
    if (!options.is_array()) throw InputError("`choices` must be a list");
    for (const Json& option : options) read.options.emplace_back(trim(plain(option)));
  } else {
    read.options = {cell("a"), cell("b"), cell("c"), cell("d")};
  }
  const std::string answer = cell("answer");
  const bool letter = answer.size() == 1 && answer[0] >= 'A' && answer[0] <= 'Z';
  read.answer = letter ? answer[0] - 'A' : whole_number(answer, "answer");
  if (read.options.size() < 2 || read.options.size() > 26 || read.answer >= std::ssize(read.options))
    throw InputError(std::format("the answer {} is not one of 2 to 26 options", quote(answer)));
  return read;
}

char letter(const Question& asked, std::size_t option) {
  return static_cast<char>('A' + (option % asked.options.size()));
}

std::string ask(const Question& asked, std::size_t rotation) {
  std::string prompt = asked.text;
  for (std::size_t i = 0; i < asked.options.size(); ++i)
    prompt += std::format("\n{}. {}", letter(asked, i + rotation), asked.options[i]);
  return prompt + "\nAnswer:";
}

}  // namespace

std::vector<Row> read_questions(const std::filesystem::path& path, int shots, bool keep_bad) {
  std::string solved;
  int shown = 0;
  const CsvHeader header{.any_of = {"question"}, .if_missing = {"question", "a", "b", "c", "d", "answer"}};
  std::vector<Row> rows =
      read_records(path, header, keep_bad, [&](const Record& record) -> std::optional<Row> {
        const Question asked = question(record.fields);
        if (shown < shots) {
          solved += std::format("{} {}\n\n", ask(asked, 0), letter(asked, asked.answer));
          ++shown;
          return std::nullopt;
        }
        const std::size_t rotation = 1 + (record.index % (asked.options.size() - 1));
        return Row{.clean = solved + ask(asked, 0),
                   .corrupted = solved + ask(asked, rotation),
                   .correct = {std::format(" {}", letter(asked, asked.answer))},
                   .incorrect = {std::format(" {}", letter(asked, asked.answer + rotation))}};
      });
  if (rows.empty())
    throw InputError(std::format("{}: no questions are left after {} shots", path.string(), shots));
  return rows;
}

}  // namespace circuitsweep
