#include "data/answers.h"

#include <algorithm>
#include <format>

#include "base/text.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

using Tokens = std::vector<Token>;

constexpr std::string_view kMarksBeforeASpace = ".,:;?!)]";

Tokens common_prefix(const std::vector<Tokens>& sequences) {
  Tokens prefix = sequences.front();
  for (const Tokens& tokens : sequences)
    prefix.erase(std::ranges::mismatch(prefix, tokens).in1, prefix.end());
  return prefix;
}

template <class T>
void add_once(std::vector<T>& items, const T& item) {
  if (!std::ranges::contains(items, item)) items.push_back(item);
}

std::string shown(const Answer& answer) {
  const auto* text = std::get_if<std::string>(&answer);
  if (text != nullptr) return quote(*text);
  const auto& ids = std::get<Tokens>(answer);
  return ids.size() == 1 ? std::format("token {}", ids[0]) : std::format("[{:.80}]", join(ids, ", "));
}

Tokens continuation(const std::string& prompt, const Tokens& prompt_tokens, const std::string& answer,
                    Tokenizer& tokenizer) {
  const Tokens tokens = tokenizer.encode(prompt + answer);
  const bool kept = std::ranges::starts_with(tokens, prompt_tokens);
  if (prompt.ends_with(' ') && (!kept || answer.starts_with(' '))) {
    throw BadRow(row_cause::kAnswerBoundary,
                 std::format("the prompt ends in a space; remove it, and write the answer as {}",
                             quote(" " + std::string(trim(answer)))));
  }
  if (!kept) {
    throw BadRow(row_cause::kAnswerBoundary,
                 std::format("the answer {} changes the prompt's last tokens; give it as a token id in "
                             "`correct_idx` or `incorrect_idx`",
                             quote(answer)));
  }
  return {tokens.begin() + std::ssize(prompt_tokens), tokens.end()};
}

Tokens answer_tokens(Answer answer, const std::string* prompt, const Tokens& prompt_tokens, bool add_space,
                     Tokenizer* tokenizer) {
  auto* text = std::get_if<std::string>(&answer);
  if (text != nullptr && prompt == nullptr)
    throw InputError("a prompt of token ids needs its answers as ids, in `correct_idx` and `incorrect_idx`");
  if (add_space && text != nullptr && text->find_first_of(" \t\r\n") != 0 && !text->empty())
    text->insert(0, " ");
  Tokens tokens = text ? continuation(*prompt, prompt_tokens, *text, *tokenizer) : std::get<Tokens>(answer);
  if (tokens.empty())
    throw BadRow(row_cause::kMissingAnswer, std::format("the answer {} has no tokens", shown(answer)));
  return tokens;
}

}  // namespace

std::string text_of(const Tokens& tokens, const Tokenizer& tokenizer) {
  std::string text;
  for (const Token token : tokens) text += tokenizer.text(token);
  return text;
}

bool joins_last_word(std::string_view prompt, std::string_view answer) {
  const char32_t last = last_character(prompt).code;
  const char32_t first = first_character(answer).code;
  const auto is_digit = [](char32_t code) { return code >= '0' && code <= '9'; };
  return (is_cased(last) && (is_cased(first) || is_digit(first))) || (is_digit(last) && is_cased(first));
}

void check_answer_spaces(const Row& row, std::string_view prompt) {
  const bool after_mark = !prompt.empty() && kMarksBeforeASpace.contains(prompt.back());
  const bool word_follows =
      is_spaced_letter(last_character(prompt).code) || (after_mark && !row.answers_as_written);
  for (const auto* side : {&row.correct, &row.incorrect}) {
    for (const Answer& answer : *side) {
      const auto* text = std::get_if<std::string>(&answer);
      if (text == nullptr) continue;
      if (!joins_last_word(prompt, *text) && !(word_follows && is_spaced_letter(first_character(*text).code)))
        continue;
      throw BadRow(
          row_cause::kAnswerBoundary,
          std::format(
              "the answer {} would follow the prompt with no space; write {} or say `answer_space: add`, "
              "or say `answer_space: keep` if that is meant",
              quote(*text), quote(" " + *text)));
    }
  }
}

AnswerTokens encode_answers(const Row& row, const std::string* prompt, const DatasetSpec& spec,
                            Tokenizer* tokenizer) {
  std::vector<Answer> answers = row.correct;
  answers.append_range(row.incorrect);
  if (answers.empty()) return {};
  const Tokens prompt_tokens = prompt ? tokenizer->encode(*prompt) : Tokens();
  std::vector<Tokens> sequences;
  sequences.reserve(answers.size());
  for (const Answer& answer : answers)
    sequences.push_back(
        answer_tokens(answer, prompt, prompt_tokens, spec.add_answer_space == true, tokenizer));

  AnswerTokens tokens;
  if (!row.correct.empty() && !row.incorrect.empty()) tokens.shared = common_prefix(sequences);
  // An answer that starts all the others keeps its last token, so that there is something to predict.
  if (std::ranges::contains(sequences, tokens.shared)) tokens.shared.pop_back();
  const std::size_t parting = tokens.shared.size();
  const Answer* inseparable = nullptr;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const bool correct = i < row.correct.size();
    if (!correct && std::ranges::contains(tokens.whole.correct, sequences[i])) {
      throw BadRow(row_cause::kInseparableAnswers,
                   std::format("the answer {} is both correct and incorrect", shown(answers[i])));
    }
    if (!correct && std::ranges::contains(tokens.correct, sequences[i][parting])) inseparable = &answers[i];
    add_once(correct ? tokens.correct : tokens.incorrect, sequences[i][parting]);
    add_once(correct ? tokens.whole.correct : tokens.whole.incorrect, sequences[i]);
  }
  // Under kl alone, such answers are not used either, so that nothing of them is appended to the prompts.
  if (inseparable != nullptr && (spec.needs_one_token || !spec.needs_answers)) {
    throw BadRow(row_cause::kInseparableAnswers,
                 std::format("no one token tells the correct answers from the incorrect: see {}; the metric "
                             "`logprob_diff` compares whole answers",
                             shown(*inseparable)));
  }
  if (inseparable != nullptr) tokens.correct = tokens.incorrect = {};
  tokens.whole.shared = static_cast<int>(parting);
  if (std::ranges::all_of(sequences, [](const Tokens& answer) { return answer.size() == 1; }))
    tokens.whole = {};
  return tokens;
}

Century::Century(Tokenizer& tokenizer, std::string_view digits) {
  // A word before the year keeps a tokenizer from treating it as the start of a text.
  const auto after = [&](const std::string& context, std::string_view text) {
    const Tokens tokens = tokenizer.encode(context + std::string(text));
    return Tokens(std::ranges::mismatch(tokens, tokenizer.encode(context)).in1, tokens.end());
  };
  stem_ = after("year", digits);
  std::vector<Tokens> whole;
  int in_two_parts = 0;
  for (int year = 0; year < 100; ++year) {
    whole.push_back(after("year", std::format("{}{:02}", digits, year)));
    if (const auto token = tokenizer.find(std::format("{:02}", year))) years_.push_back(*token);
    if (whole.back().size() == stem_.size() + 1 && std::ranges::starts_with(whole.back(), stem_))
      ++in_two_parts;
  }
  // A tokenizer like GPT-2's has a token for every two digits, though it writes a few common years whole.
  if (years_.size() == whole.size() && in_two_parts > 0) return;
  stem_ = common_prefix(whole);
  years_.clear();
  for (const Tokens& tokens : whole) {
    if (tokens.size() == stem_.size())
      throw BadRow(row_cause::kMisaligned, "the tokenizer cannot write every year");
    years_.push_back(tokens[stem_.size()]);
  }
}

AnswerTokens Century::answers(int start_year) const {
  // A token that starts both earlier and later years, such as the start year's decade, counts as neither.
  const auto boundary = years_.begin() + start_year + 1;
  AnswerTokens tokens{.shared = stem_};
  for (auto year = years_.begin(); year != years_.end(); ++year) {
    if (year != years_.begin() && *year == year[-1]) continue;
    if (year < boundary && std::find(boundary, years_.end(), *year) == years_.end())
      add_once(tokens.incorrect, *year);
    if (year >= boundary && std::find(years_.begin(), boundary, *year) == boundary)
      add_once(tokens.correct, *year);
  }
  return tokens;
}

}  // namespace circuitsweep
