#include "data/row_encoder.h"

#include <algorithm>
#include <format>
#include <utility>

#include "base/json.h"
#include "base/partners.h"
#include "base/text.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

using Tokens = std::vector<Token>;

constexpr std::size_t kMaxConfigBytes = 64 << 20;

Token find_bos(const ModelInput& model, const Tokenizer& tokenizer) {
  const auto path = model.folder / "tokenizer_config.json";
  const Json config = std::filesystem::exists(path) ? read_json(path, kMaxConfigBytes) : Json::object();
  Json name = config.contains("bos_token") ? config["bos_token"] : Json();
  if (name.is_null() && model.config_bos) return *model.config_bos;
  // The EOS token comes last, because a chat model's only ends a turn.
  if (name.is_null() && config.contains("bos_token") && config.contains("eos_token"))
    name = config["eos_token"];
  if (name.contains("content")) name = Json(name["content"]);
  if (!name.is_string()) {
    throw InputError(
        std::format("model {} names no BOS token; give its datasets `bos: false`", quote(model.name)));
  }
  if (const auto token = tokenizer.find(name.get<std::string>())) return *token;
  throw InputError(
      std::format("{}: the BOS {} is not in tokenizer.json", path.string(), quote(name.get<std::string>())));
}

// The corrupted prompt's tokens from the partner of the first clean token to the partner of the last.
Span partners_of(const Pair& pair, Span clean) {
  const std::vector<int> partner = partners(pair, Side::Clean);
  return {.first = partner[clean.first], .count = partner[clean.end() - 1] - partner[clean.first] + 1};
}

void add_name(const std::string& name, NamedSpans spans, Pair& pair) {
  if (!pair.positions.emplace(name, spans.clean.first).second) return;
  const bool plain = spans.clean.count == 1 && named_span(pair, name, Side::Corrupted) == spans.corrupted;
  if (!plain) pair.spans[name] = spans;
}

}  // namespace

RowEncoder::RowEncoder(const ModelInput& model, const DatasetSpec& spec, Tokenizer* tokenizer)
    : model_(model), spec_(spec), tokenizer_(tokenizer), bos_(model.config_bos) {
  if (tokenizer != nullptr && spec.bos) bos_ = find_bos(model, *tokenizer);
  if (tokenizer != nullptr && bos_) bos_text_ = tokenizer->text(*bos_);
}

Pair RowEncoder::encode(const Row& row, const UsedPositions& used) {
  if (row.fault) throw BadRow(row.fault->cause, row.fault->message);
  if (row.clean.index() != row.corrupted.index())
    throw InputError("one prompt is text and the other token ids");
  Pair pair{.group = row.group, .row = row.record};
  if (std::holds_alternative<Tokens>(row.clean)) {
    encode_ids(row, pair);
  } else if (row.start_year) {
    encode_years(row, pair);
  } else {
    encode_text(row, pair);
  }
  pair.has_bos = !pair.clean.empty() && pair.clean.front() == bos_;
  check_prompts(pair);
  if (spec_.needs_whole_answers) check_whole_answers(pair);
  add_positions(row, !used || !used->empty(), pair);
  add_marks(row, pair);
  // If such a row is not dropped, the planner refuses it, and can name the circuit too.
  if (used && spec_.drop_invalid) {
    for (const std::string& name : *used) {
      if (!pair.positions.contains(name))
        throw BadRow(row_cause::kBadPositions, std::format("has no position {}", quote(name)));
    }
  }
  return pair;
}

// The model's `prompt.before` followed by `text`, each without any BOS at its start.
std::string RowEncoder::opening(std::string_view text) const {
  const auto without_bos = [&](std::string_view part) {
    while (spec_.bos && !bos_text_.empty() && part.starts_with(bos_text_))
      part.remove_prefix(bos_text_.size());
    return part;
  };
  // Some chat formats open every turn with BOS, so a BOS after `prompt.before` cannot just be dropped.
  if (!model_.prompt.before.empty() && without_bos(text) != text)
    throw InputError(
        "the prompt starts with BOS, which would follow the model's `prompt.before`; move it there");
  return std::string(without_bos(model_.prompt.before)).append(without_bos(text));
}

Tokens RowEncoder::tokens_of(std::string_view text) const {
  Tokens tokens = tokenizer_->encode(text);
  if (spec_.bos) tokens.insert(tokens.begin(), *bos_);
  return tokens;
}

void RowEncoder::encode_ids(const Row& row, Pair& pair) const {
  if (!model_.prompt.before.empty() || !model_.prompt.after.empty())
    throw InputError("token ids are used exactly as given, so the model's `prompt` cannot apply");
  pair.clean = std::get<Tokens>(row.clean);
  pair.corrupted = std::get<Tokens>(row.corrupted);
  add_answers(row, nullptr, pair);
}

void RowEncoder::encode_text(const Row& row, Pair& pair) const {
  const auto& written = std::get<std::string>(row.clean);
  const auto& other = std::get<std::string>(row.corrupted);
  if (trim(written).empty() || trim(other).empty())
    throw BadRow(row_cause::kEmptyPrompt, "a prompt is empty");
  const std::string clean = opening(written) + model_.prompt.after;
  pair.corrupted = tokens_of(opening(other) + model_.prompt.after);
  pair.clean = tokens_of(clean);
  add_answers(row, &clean, pair);
}

void RowEncoder::encode_years(const Row& row, Pair& pair) {
  // The century is taken from the years' tokens, because some tokenizers split it differently on its own.
  const auto encode_prompt = [&](const Prompt& prompt, Tokens& tokens) {
    const std::string digits(century_of(prompt));
    if (digits.empty() || !model_.prompt.after.empty())
      throw InputError("both greater-than prompts must end in a century, with no `prompt.after`");
    const std::string text = opening(std::get<std::string>(prompt));
    AnswerTokens years =
        centuries_.try_emplace(digits, *tokenizer_, digits).first->second.answers(*row.start_year);
    tokens = tokens_of(std::string_view(text).substr(0, text.size() - digits.size()));
    tokens.append_range(years.shared);
    return years;
  };
  AnswerTokens years = encode_prompt(row.clean, pair.clean);
  const bool comparable = encode_prompt(row.corrupted, pair.corrupted).correct == years.correct &&
                          !years.correct.empty() && !years.incorrect.empty();
  // A built-in task redraws such a row under any metric, so that all metrics see the same rows.
  if (!comparable && (spec_.needs_answers || !spec_.task.empty())) {
    throw BadRow(
        row_cause::kMisaligned,
        "no one token tells the later years from the earlier; `misaligned: drop` leaves out such rows");
  }
  pair.correct = std::move(years.correct);
  pair.incorrect = std::move(years.incorrect);
  for (const Tokens* tokens : {&pair.correct, &pair.incorrect}) check_vocabulary(*tokens);
}

// `prompt` is the text that the answers follow, or null if the row gives token ids.
void RowEncoder::add_answers(const Row& row, const std::string* prompt, Pair& pair) const {
  AnswerTokens answers;
  try {
    answers = checked_answers(row, prompt);
  } catch (const InputError&) {
    if (spec_.needs_answers) throw;
  }
  for (Tokens* tokens : {&pair.clean, &pair.corrupted}) tokens->append_range(answers.shared);
  pair.correct = std::move(answers.correct);
  pair.incorrect = std::move(answers.incorrect);
  pair.answers = std::move(answers.whole);
}

AnswerTokens RowEncoder::checked_answers(const Row& row, const std::string* prompt) const {
  const bool unsure_of_space = prompt != nullptr && !spec_.add_answer_space.has_value();
  if (prompt != nullptr) check_ending(row);
  if (unsure_of_space && spec_.needs_answers) check_answer_spaces(row, *prompt);
  AnswerTokens answers = encode_answers(row, prompt, spec_, tokenizer_);
  // The tokens that the answers share join the prompts, so even kl reads those.
  if (unsure_of_space && !answers.shared.empty()) check_answer_spaces(row, *prompt);
  if (spec_.needs_answers && (row.correct.empty() || (spec_.needs_incorrect && row.incorrect.empty())))
    throw BadRow(row_cause::kMissingAnswer, missing_answer(!row.correct.empty()));
  for (const Tokens* tokens : {&answers.correct, &answers.incorrect}) check_vocabulary(*tokens);
  return answers;
}

void RowEncoder::check_ending(const Row& row) const {
  if (row.correct.size() != 1) return;
  const auto& prompt = std::get<std::string>(row.clean);
  const auto* text = std::get_if<std::string>(row.correct.data());
  const std::string answer = text ? *text : text_of(std::get<Tokens>(row.correct[0]), *tokenizer_);
  const std::string_view word = trim(answer);
  if (prompt.ends_with(' ') && model_.prompt.after.empty() && text == nullptr &&
      (answer.starts_with(' ') || is_cased(first_character(answer).code))) {
    throw BadRow(row_cause::kAnswerBoundary,
                 "the prompt ends in a space, which belongs to the answer's token; remove it");
  }
  if (!word.empty() && trim(prompt).ends_with(" " + std::string(word))) {
    throw BadRow(
        row_cause::kAnswerInPrompt,
        std::format("the prompt ends with its own answer {}; stop before it, or give the prompts as token "
                    "ids if that is meant",
                    quote(word)));
  }
}

void RowEncoder::check_vocabulary(const Tokens& tokens) const {
  const auto outside = std::ranges::find_if(tokens, [&](Token id) { return id < 0 || id >= model_.vocab; });
  if (outside == tokens.end()) return;
  throw BadRow(row_cause::kUnknownToken,
               std::format("token id {} is outside the model's vocabulary of {}; is it another model's?",
                           *outside, model_.vocab));
}

void RowEncoder::check_prompts(const Pair& pair) const {
  for (const Tokens* tokens : {&pair.clean, &pair.corrupted}) check_vocabulary(*tokens);
  const bool aligns = spec_.misaligned == Misaligned::Align;
  if (pair.written_length(Side::Clean) == 0 || (aligns && pair.written_length(Side::Corrupted) == 0))
    throw BadRow(row_cause::kEmptyPrompt, "a prompt is empty");
  if (!aligns && !pair.has_equal_lengths()) {
    const auto length = [&](Side side) {
      return std::max(pair.written_length(side) - (pair.has_bos ? 1 : 0), 0);
    };
    throw BadRow(row_cause::kMisaligned,
                 std::format("the clean prompt has {} tokens and the corrupted one {}; {}",
                             length(Side::Clean), length(Side::Corrupted), kMisalignedAdvice));
  }
  if (pair.clean == pair.corrupted)
    throw BadRow(row_cause::kIdenticalPrompts, "the clean and corrupted prompts are identical");
  const auto longest = std::max(std::ssize(pair.clean), std::ssize(pair.corrupted));
  if (longest > model_.context) {
    throw BadRow(
        row_cause::kLongPrompt,
        std::format("the prompt has {} tokens, and the model's context is {}", longest, model_.context));
  }
}

void RowEncoder::check_whole_answers(const Pair& pair) const {
  const int prompt = std::max(pair.written_length(Side::Clean), pair.written_length(Side::Corrupted));
  std::size_t further_tokens = 0;
  for (const auto* side : {&pair.answers.correct, &pair.answers.incorrect}) {
    for (const Tokens& answer : *side) {
      check_vocabulary(answer);
      further_tokens += answer.size() - 1;
      // An answer's last token is only predicted, and so needs no place in the context.
      if (prompt + std::ssize(answer) - 1 <= model_.context) continue;
      throw BadRow(row_cause::kLongAnswers,
                   std::format("the prompt has {} tokens and an answer {}, and the model's context is {}",
                               prompt, answer.size(), model_.context));
    }
  }
  if (further_tokens > kMaxAnswerTokens) {
    throw BadRow(row_cause::kLongAnswers,
                 std::format("the answers have {} tokens beyond the first of each, and the limit is {}",
                             further_tokens, kMaxAnswerTokens));
  }
}

// The index of the token that starts at byte `offset` of `text`, or at the spaces before it.
int RowEncoder::position_at(std::string_view text, std::size_t offset, const Tokens& tokens) const {
  std::string before = opening(text.substr(0, offset));
  before.resize(before.find_last_not_of(' ') + 1);
  return static_cast<int>(std::ranges::mismatch(tokens, tokens_of(before)).in1 - tokens.begin());
}

// The index of the first token that holds nothing of `text` before byte `offset`.
int RowEncoder::position_after(std::string_view text, std::size_t offset, const Tokens& tokens) const {
  const Tokens before = tokens_of(opening(text.substr(0, offset)));
  auto [token, unmatched] = std::ranges::mismatch(tokens, before);
  // What follows a word can change the word's last tokens, as a comma does after "U.S.".
  for (auto bytes = std::ssize(text_of(Tokens(unmatched, before.end()), *tokenizer_));
       bytes > 0 && token != tokens.end(); ++token)
    bytes -= std::ssize(tokenizer_->text(*token));
  return static_cast<int>(token - tokens.begin());
}

Span RowEncoder::marked_tokens(const Prompt& prompt, Bytes word, Extent extent, const Tokens& tokens) const {
  const auto& text = std::get<std::string>(prompt);
  const int first = position_at(text, word.begin, tokens);
  if (extent == Extent::First) return {.first = first};
  const int last = std::max(first, position_after(text, word.end, tokens) - 1);
  return extent == Extent::Last ? Span{.first = last} : Span{.first = first, .count = last - first + 1};
}

// Adds the positions that a file gives. If any is read, all are checked, since they were counted alike.
void RowEncoder::add_positions(const Row& row, bool are_read, Pair& pair) const {
  const auto refuse_if_read = [&](const std::string& message) {
    if (are_read) throw BadRow(row_cause::kBadPositions, message);
  };
  if (!row.positions_fault.empty()) refuse_if_read(row.positions_fault);
  if (row.positions.empty()) return;
  const auto* text = std::get_if<std::string>(&row.clean);
  const int start = std::max(text ? position_at(*text, 0, pair.clean) : 0, pair.has_bos ? 1 : 0);
  if (text != nullptr && row.labelled_tokens && are_read) {
    const auto made = std::ssize(tokens_of(opening(*text))) - start;
    if (made != *row.labelled_tokens) {
      refuse_if_read(
          std::format("the file labels {} tokens, and the model makes {}, so its positions count BOS or "
                      "are those of another tokenizer",
                      *row.labelled_tokens, made));
    }
  }
  for (const auto& [name, position] : row.positions) {
    if (position < std::ssize(pair.clean) - start) {
      pair.positions[name] = start + position;
    } else {
      refuse_if_read(std::format("the position {} lies past the prompt's last token", quote(name)));
    }
  }
}

// Adds the positions of a generated row.
void RowEncoder::add_marks(const Row& row, Pair& pair) const {
  for (const Mark& mark : row.marks) {
    const Span clean = marked_tokens(row.clean, mark.clean, mark.extent, pair.clean);
    std::optional<Span> corrupted;
    if (mark.corrupted)
      corrupted = marked_tokens(row.corrupted, *mark.corrupted, mark.extent, pair.corrupted);
    if (corrupted && corrupted != clean && spec_.misaligned != Misaligned::Align) {
      throw BadRow(row_cause::kMisaligned,
                   std::format("the position {} differs between the prompts", quote(mark.name)));
    }
    if (clean.end() > std::ssize(pair.clean) || (corrupted && corrupted->end() > std::ssize(pair.corrupted)))
      throw BadRow(row_cause::kBadPositions,
                   std::format("the position {} lies past the prompt's last token", quote(mark.name)));
    add_name(mark.name, {.clean = clean, .corrupted = corrupted ? *corrupted : partners_of(pair, clean)},
             pair);
  }
  const auto last = [](const Tokens& tokens) { return Span{.first = static_cast<int>(tokens.size()) - 1}; };
  if (!spec_.task.empty())
    add_name("end", {.clean = last(pair.clean), .corrupted = last(pair.corrupted)}, pair);
}

}  // namespace circuitsweep
