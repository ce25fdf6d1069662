#include "data/encoder.h"

#include <algorithm>
#include <format>
#include <map>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "base/json.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "data/answers.h"
#include "readers/row_errors.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

using Tokens = std::vector<Token>;

constexpr std::size_t kMaxConfigBytes = 64 << 20;
constexpr std::string_view kTokenizerFile = "tokenizer.json";
constexpr int kMaxSubstitutes = 1024;
constexpr std::size_t kAnswersPerJoiningId = 20;  // Up to 5% of answer ids may join the prompt's last word.
constexpr std::size_t kCenturyBytes = 3;          // " 17"

Token find_bos(const ModelInput& model, const Tokenizer& tokenizer) {
  const auto path = model.folder / "tokenizer_config.json";
  const Json config = std::filesystem::exists(path) ? read_json(path, kMaxConfigBytes) : Json::object();
  // A missing `bos_token` leaves the choice to config.json. A null `bos_token` means the EOS token.
  Json name = config.contains("bos_token") ? config["bos_token"] : Json();
  if (name.is_null() && config.contains("bos_token") && config.contains("eos_token"))
    name = config["eos_token"];
  if (name.contains("content")) name = Json(name["content"]);
  if (name.is_string()) {
    if (const auto token = tokenizer.find(name.get<std::string>())) return *token;
    throw InputError(std::format("{}: the BOS {} is not in tokenizer.json", path.string(),
                                 quote(name.get<std::string>())));
  }
  if (model.config_bos) return *model.config_bos;
  throw InputError(
      std::format("model {} names no BOS token; give its datasets `bos: false`", quote(model.name)));
}

// Encodes one dataset's rows for one model.
class RowEncoder {
 public:
  RowEncoder(const ModelInput& model, const DatasetSpec& spec, Tokenizer* tokenizer)
      : model_(model), spec_(spec), tokenizer_(tokenizer), bos_(model.config_bos) {
    if (tokenizer != nullptr && spec.bos) bos_ = find_bos(model, *tokenizer);
    if (tokenizer != nullptr && bos_) bos_text_ = tokenizer->text(*bos_);
  }

  Pair encode(const Row& row) {
    const auto* text = std::get_if<std::string>(&row.clean);
    if (row.clean.index() != row.corrupted.index())
      throw InputError("one prompt is text and the other token ids");
    Pair pair{.group = row.group, .row = row.record};
    AnswerTokens answers;
    if (text == nullptr) {
      if (!model_.prompt.before.empty() || !model_.prompt.after.empty())
        throw InputError("token ids are used exactly as given, so the model's `prompt` cannot apply");
      pair.clean = std::get<Tokens>(row.clean);
      pair.corrupted = std::get<Tokens>(row.corrupted);
      answers = encode_answers(row, nullptr, tokenizer_);
    } else {
      answers = encode_text(row, pair);
    }
    if (spec_.needs_answers && (answers.correct.empty() || answers.incorrect.empty())) {
      throw InputError(std::format("no `{0}` or `{0}_idx`, which every metric but kl needs",
                                   answers.correct.empty() ? "correct" : "incorrect"));
    }
    pair.has_bos = !pair.clean.empty() && pair.clean.front() == bos_;
    for (Tokens* prompt : {&pair.clean, &pair.corrupted}) prompt->append_range(answers.shared);
    pair.correct = std::move(answers.correct);
    pair.incorrect = std::move(answers.incorrect);
    check_tokens(pair);
    add_positions(row, pair);
    return pair;
  }

 private:
  // The model's `prompt.before` followed by `text`, each without any BOS at its start.
  std::string opening(std::string_view text) const {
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

  Tokens tokens_of(std::string_view text) const {
    Tokens tokens = tokenizer_->encode(text);
    if (spec_.bos) tokens.insert(tokens.begin(), *bos_);
    return tokens;
  }

  AnswerTokens encode_text(const Row& row, Pair& pair) {
    const auto& written = std::get<std::string>(row.clean);
    const auto& other = std::get<std::string>(row.corrupted);
    if (trim(written).empty() || trim(other).empty()) throw InputError("a prompt is empty");
    std::string clean = opening(written) + model_.prompt.after;
    std::string corrupted = opening(other) + model_.prompt.after;
    AnswerTokens answers;
    if (row.start_year) {
      // The century is taken from the years' tokens, because some tokenizers split it differently on its own.
      const std::string digits = written.substr(written.size() - kCenturyBytes);
      if (!model_.prompt.after.empty() || !corrupted.ends_with(digits))
        throw InputError("both greater-than prompts must end in the century, with no `prompt.after`");
      clean.resize(clean.size() - kCenturyBytes);
      corrupted.resize(corrupted.size() - kCenturyBytes);
      answers = centuries_.try_emplace(digits, *tokenizer_, digits).first->second.answers(*row.start_year);
    } else {
      check_ending(row, written);
      answers = encode_answers(row, &clean, tokenizer_);
    }
    pair.clean = tokens_of(clean);
    pair.corrupted = tokens_of(corrupted);
    return answers;
  }

  void check_ending(const Row& row, std::string_view prompt) const {
    if (row.correct.size() != 1) return;
    const auto* text = std::get_if<std::string>(row.correct.data());
    const std::string answer = text ? *text : tokenizer_->text(std::get<Token>(row.correct[0]));
    const std::string_view word = trim(answer);
    if (prompt.ends_with(' ') && model_.prompt.after.empty() && text == nullptr &&
        (answer.starts_with(' ') || is_cased(first_character(answer).code))) {
      throw InputError("the prompt ends in a space, which belongs to the answer's token; remove it");
    }
    if (!word.empty() && trim(prompt).ends_with(" " + std::string(word))) {
      throw InputError(
          std::format("the prompt ends with its own answer {}; stop before it, or give the prompts as token "
                      "ids if that is meant",
                      quote(word)));
    }
  }

  void check_tokens(const Pair& pair) const {
    for (const Tokens* tokens : {&pair.clean, &pair.corrupted, &pair.correct, &pair.incorrect}) {
      const auto outside =
          std::ranges::find_if(*tokens, [&](Token id) { return id < 0 || id >= model_.vocab; });
      if (outside == tokens->end()) continue;
      throw InputError(
          std::format("token id {} is outside the model's vocabulary of {}; is it another model's?", *outside,
                      model_.vocab));
    }
    if (pair.clean.empty()) throw InputError("a prompt is empty");
    if (pair.clean.size() != pair.corrupted.size()) {
      const std::size_t bos = pair.has_bos ? 1 : 0;
      throw Misaligned(
          std::format("the clean prompt has {} tokens and the corrupted one {}; `misaligned: drop` "
                      "leaves out such rows",
                      pair.clean.size() - bos, std::max(pair.corrupted.size(), bos) - bos));
    }
    if (pair.clean == pair.corrupted) throw InputError("the clean and corrupted prompts are identical");
    if (std::ssize(pair.clean) > model_.context) {
      throw InputError(std::format("the prompt has {} tokens, and the model's context is {}",
                                   pair.clean.size(), model_.context));
    }
  }

  // The index of the token that starts at byte `offset` of `text`, or at the spaces before it.
  int position_at(std::string_view text, std::size_t offset, const Tokens& tokens) const {
    std::string before = opening(text.substr(0, offset));
    before.resize(before.find_last_not_of(' ') + 1);
    return static_cast<int>(std::ranges::mismatch(tokens, tokens_of(before)).in1 - tokens.begin());
  }

  void add_positions(const Row& row, Pair& pair) const {
    const int length = static_cast<int>(pair.clean.size());
    const auto* text = std::get_if<std::string>(&row.clean);
    const int start = std::max(text && !row.positions.empty() ? position_at(*text, 0, pair.clean) : 0,
                               pair.has_bos ? 1 : 0);
    const auto add = [&](const std::string& name, std::int64_t position) {
      if (position >= length)
        throw InputError(std::format("the position {} lies past the prompt's last token", quote(name)));
      pair.positions[name] = static_cast<int>(position);
    };
    for (const auto& [name, position] : row.positions) add(name, std::int64_t{start} + position);
    for (const Mark& mark : row.marks) {
      const int position = position_at(*text, mark.clean, pair.clean);
      if (mark.corrupted &&
          position != position_at(std::get<std::string>(row.corrupted), *mark.corrupted, pair.corrupted)) {
        throw Misaligned(std::format("the position {} differs between the prompts", quote(mark.name)));
      }
      add(mark.name, position);
    }
    if (!spec_.task.empty()) pair.positions.emplace("end", length - 1);
  }

  const ModelInput& model_;
  const DatasetSpec& spec_;
  Tokenizer* tokenizer_;  // Null if the dataset has only token ids.
  std::optional<Token> bos_;
  std::string bos_text_;
  std::map<std::string, Century> centuries_;
};

// Detects answer ids from another tokenizer, which are often inside this model's vocabulary too. Here they
// stand for arbitrary pieces, many of which run into the prompt's last word. If every answer does so and none
// is capitalised, the task is taken to be about word endings, and passes.
void check_answer_ids(const Dataset& dataset, const ModelInput& model, const Tokenizer& tokenizer,
                      RowErrors& errors) {
  std::size_t answers = 0;
  bool capitals = false;
  std::vector<std::pair<std::size_t, Token>> joining;
  for (std::size_t i = 0; i < dataset.rows.size(); ++i) {
    const Row& row = dataset.rows[i];
    const auto* prompt = std::get_if<std::string>(&row.clean);
    for (const auto* side : {&row.correct, &row.incorrect}) {
      for (const Answer& answer : *side) {
        const auto* id = std::get_if<Token>(&answer);
        if (prompt == nullptr || id == nullptr) continue;
        ++answers;
        const std::string text = tokenizer.text(*id);
        if (!joins_last_word(model.prompt.after.empty() ? *prompt : model.prompt.after, text)) continue;
        joining.emplace_back(i, *id);
        capitals = capitals || is_upper(first_character(text).code);
      }
    }
  }
  const bool few = kAnswersPerJoiningId * joining.size() <= answers;
  if (few || (joining.size() == answers && !capitals)) return;
  for (const auto& [index, id] : joining) {
    errors.add(index, [&] {
      return std::format(
          "{}: the answer id {} is {} here, which would join the prompt's last word; is it another "
          "model's? Give answers as text, or the prompts as token ids too",
          row_origin(dataset, index), id, quote(tokenizer.text(id)));
    });
  }
}

// Finds a generated row's first substitute that lines up and does not repeat another row's clean prompt.
std::optional<Pair> substitute(const Dataset& dataset, std::size_t index, RowEncoder& encoder,
                               Tokenizer& tokenizer, std::unordered_set<std::string>& taken) {
  const WordLength length = [&](const std::string& word) { return tokenizer.encode(" " + word).size(); };
  if (taken.empty()) {
    for (const Row& row : dataset.rows) taken.insert(std::get<std::string>(row.clean));
  }
  for (int attempt = 1; attempt <= kMaxSubstitutes; ++attempt) {
    const Row row = dataset.substitute(index, attempt, length);
    const auto& clean = std::get<std::string>(row.clean);
    if (row.clean != dataset.rows[index].clean && taken.contains(clean)) continue;
    try {
      Pair pair = encoder.encode(row);
      taken.insert(clean);
      return pair;
    } catch (const Misaligned&) {
      continue;
    }
  }
  if (dataset.spec.drop_misaligned) return std::nullopt;
  throw InputError(
      std::format("{}: none of {} choices of words lines up the two prompts under this model's tokenizer; "
                  "`misaligned: drop` leaves out such rows",
                  row_origin(dataset, index), kMaxSubstitutes));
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

EncodedDataset Encoder::encode(const Dataset& dataset) {
  Tokenizer* const text_tokenizer = needs_tokenizer(dataset) ? &tokenizer() : nullptr;
  RowEncoder encoder(model_, dataset.spec, text_tokenizer);
  EncodedDataset encoded{.name = dataset.spec.name};
  encoded.pairs.resize(dataset.rows.size());
  RowErrors errors;
  std::unordered_set<std::string> taken;
  for (std::size_t i = 0; i < dataset.rows.size(); ++i) {
    try {
      encoded.pairs[i] = encoder.encode(dataset.rows[i]);
    } catch (const InputError& error) {
      const bool misaligned = dynamic_cast<const Misaligned*>(&error) != nullptr;
      if (misaligned && dataset.substitute)
        encoded.pairs[i] = substitute(dataset, i, encoder, tokenizer(), taken);
      if (encoded.pairs[i]) {
        ++encoded.substituted;
      } else if (!misaligned || !dataset.spec.drop_misaligned) {
        errors.add(i, [&] { return std::format("{}: {}", row_origin(dataset, i), error.what()); });
      }
    }
  }
  if (text_tokenizer != nullptr) check_answer_ids(dataset, model_, *text_tokenizer, errors);
  errors.throw_if_any(std::format("dataset {} on model {}", quote(dataset.spec.name), quote(model_.name)));
  return encoded;
}

}  // namespace circuitsweep
