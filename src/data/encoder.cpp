#include "data/encoder.h"

#include <algorithm>
#include <format>
#include <map>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "data/answers.h"
#include "data/row_encoder.h"
#include "readers/row_errors.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

constexpr std::string_view kTokenizerFile = "tokenizer.json";
constexpr int kMaxSubstitutes = 1024;
constexpr std::size_t kAnswersPerJoiningId = 20;  // Up to 5% of answer ids may join the prompt's last word.

// Detects answer ids from another tokenizer, which are often inside this model's vocabulary too. Here they
// stand for arbitrary pieces, many of which run into the prompt's last word. If every answer does so and none
// is capitalised, the task is taken to be about word endings, and passes.
RowErrors foreign_answer_ids(const Dataset& dataset, const ModelInput& model, const Tokenizer& tokenizer) {
  std::size_t answers = 0;
  bool capitals = false;
  std::vector<std::pair<std::size_t, Token>> joining;
  for (std::size_t i = 0; i < dataset.rows.size(); ++i) {
    const Row& row = dataset.rows[i];
    const auto* prompt = std::get_if<std::string>(&row.clean);
    for (const auto* side : {&row.correct, &row.incorrect}) {
      for (const Answer& answer : *side) {
        const auto* ids = std::get_if<std::vector<Token>>(&answer);
        if (prompt == nullptr || ids == nullptr || ids->empty()) continue;
        ++answers;
        const std::string text = tokenizer.text(ids->front());
        if (!joins_last_word(model.prompt.after.empty() ? *prompt : model.prompt.after, text)) continue;
        joining.emplace_back(i, ids->front());
        capitals = capitals || is_upper(first_character(text).code);
      }
    }
  }
  const bool few = kAnswersPerJoiningId * joining.size() <= answers;
  RowErrors errors;
  if (few || (joining.size() == answers && !capitals)) return errors;
  for (const auto& [index, id] : joining) {
    errors.add(
        index, row_origin(dataset, index),
        std::format("the answer id {} is {} here, which would join the prompt's last word; is it another "
                    "model's? Give answers as text, or the prompts as token ids too",
                    id, quote(tokenizer.text(id))));
  }
  return errors;
}

// Finds a generated row's first substitute that lines up and does not repeat another row's clean prompt.
std::optional<Pair> substitute(const Dataset& dataset, std::size_t index, RowEncoder& encoder,
                               Tokenizer& tokenizer, const UsedPositions& used,
                               std::unordered_set<std::string>& taken) {
  const WordLength length = [&](const std::string& word) { return tokenizer.encode(" " + word).size(); };
  if (taken.empty()) {
    for (const Row& row : dataset.rows) taken.insert(std::get<std::string>(row.clean));
  }
  for (int attempt = 1; attempt <= kMaxSubstitutes; ++attempt) {
    const Row row = dataset.substitute(index, attempt, length);
    const auto& clean = std::get<std::string>(row.clean);
    if (row.clean != dataset.rows[index].clean && taken.contains(clean)) continue;
    try {
      Pair pair = encoder.encode(row, used);
      taken.insert(clean);
      return pair;
    } catch (const BadRow& error) {
      if (error.cause() != row_cause::kMisaligned) throw;
    }
  }
  if (dataset.spec.misaligned == Misaligned::Drop || dataset.spec.drop_invalid) return std::nullopt;
  throw InputError(
      std::format("{}: none of {} choices of words lines up the two prompts under this model's tokenizer; "
                  "{}",
                  row_origin(dataset, index), kMaxSubstitutes, kMisalignedAdvice));
}

// Refuses the bad rows, except those that the dataset allows to be dropped. `invalid: drop` must leave a row.
void check_dropped(const Dataset& dataset, const EncodedDataset& encoded, std::string_view subject) {
  const bool has_good_rows = encoded.dropped.size() < encoded.pairs.size();
  if (dataset.spec.drop_invalid && has_good_rows) return;
  RowErrors errors;
  for (const auto& [row, fault] : encoded.dropped) {
    if (fault.cause != row_cause::kMisaligned || dataset.spec.misaligned != Misaligned::Drop)
      errors.add(row, row_origin(dataset, row), fault.message);
  }
  // An id outside the vocabulary suggests that the other rows have another model's ids too.
  const bool foreign = dropped_by_cause(encoded).contains(row_cause::kUnknownToken);
  errors.throw_if_any(subject, /*can_drop=*/has_good_rows && !foreign);
}

}  // namespace

Encoder::Encoder(ModelInput model) : model_(std::move(model)) {}

Tokenizer& Encoder::tokenizer() {
  if (!tokenizer_) tokenizer_ = std::make_shared<Tokenizer>(model_.folder / kTokenizerFile);
  return *tokenizer_;
}

std::string Encoder::token_text(Token token) {
  return tokenizer_ || std::filesystem::exists(model_.folder / kTokenizerFile) ? tokenizer().text(token) : "";
}

std::string Encoder::text(std::span<const Token> tokens) {
  std::string joined;
  for (const Token token : tokens) joined += token_text(token);
  return joined;
}

EncodedDataset Encoder::encode(const Dataset& dataset, const UsedPositions& used) {
  const DatasetSpec& spec = dataset.spec;
  Tokenizer* const text_tokenizer = needs_tokenizer(dataset) ? &tokenizer() : nullptr;
  RowEncoder encoder(model_, spec, text_tokenizer);
  EncodedDataset encoded{.name = spec.name};
  encoded.pairs.resize(dataset.rows.size());
  const UsedPositions in_discovery(std::in_place);  // Only fixed circuits have positions.
  std::unordered_set<std::string> taken;
  for (std::size_t i = 0; i < dataset.rows.size(); ++i) {
    try {
      encoded.pairs[i] = encoder.encode(dataset.rows[i], i < dataset.main_rows ? used : in_discovery);
    } catch (const InputError& error) {
      RowFault fault = fault_of(error);
      if (fault.cause == row_cause::kMisaligned && dataset.substitute)
        encoded.pairs[i] = substitute(dataset, i, encoder, tokenizer(), used, taken);
      if (encoded.pairs[i]) {
        ++encoded.substituted;
      } else {
        encoded.dropped.emplace(i, std::move(fault));
      }
    }
  }
  const std::string subject = std::format("dataset {} on model {}", quote(spec.name), quote(model_.name));
  check_dropped(dataset, encoded, subject);
  // Dropping the rows where foreign ids show would keep the others, whose ids are just as wrong.
  if (text_tokenizer != nullptr && spec.needs_answers)
    foreign_answer_ids(dataset, model_, *text_tokenizer).throw_if_any(subject, /*can_drop=*/false);
  return encoded;
}

std::map<std::string_view, std::size_t> dropped_by_cause(const EncodedDataset& dataset) {
  std::map<std::string_view, std::size_t> counts;
  for (const auto& [row, fault] : dataset.dropped) ++counts[fault.cause];
  return counts;
}

}  // namespace circuitsweep
