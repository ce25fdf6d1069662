#include "tokenizer/tokenizer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kLongestRemembered = 64;  // bytes
constexpr std::size_t kMostRemembered = 1 << 17;

// Appends the added tokens in `text` to `out`, and calls between(stretch, first) for each stretch of text
// around them. `first` says whether a stretch starts the whole text.
template <class Trie, class Between>
void cut_out(const Trie& added, std::string_view text, bool first, std::vector<Token>& out,
             const Between& between) {
  while (const auto match = added.find(text)) {
    if (match->begin > 0) between(text.substr(0, match->begin), first);
    out.push_back(match->id);
    text.remove_prefix(match->end);
    first = false;
  }
  if (!text.empty()) between(text, first);
}

std::string unmap_bytes(std::string_view token) {
  const auto& characters = byte_characters();
  std::string bytes;
  while (!token.empty()) {
    const std::string_view character = token.substr(0, first_character(token).bytes);
    const auto byte = std::ranges::find(characters, character) - characters.begin();
    bytes += byte < std::ssize(characters) ? std::string(1, static_cast<char>(byte)) : std::string(character);
    token.remove_prefix(character.size());
  }
  return bytes;
}

}  // namespace

void Tokenizer::Trie::add(std::string_view content, Token id) {
  if (content.empty()) return;
  starts_[static_cast<unsigned char>(content[0])] = true;
  std::size_t node = 0;
  for (const unsigned char byte : content) {
    const auto [child, is_new] = children_.try_emplace((256 * node) + byte, ids_.size());
    if (is_new) ids_.push_back(-1);
    node = child->second;
  }
  ids_[node] = id;
}

std::optional<Tokenizer::Trie::Match> Tokenizer::Trie::find(std::string_view text) const {
  if (children_.empty()) return std::nullopt;
  for (std::size_t begin = 0; begin < text.size(); ++begin) {
    if (!starts_[static_cast<unsigned char>(text[begin])]) continue;
    std::optional<Match> longest;
    for (std::size_t at = begin, node = 0; at < text.size(); ++at) {
      const auto child = children_.find((256 * node) + static_cast<unsigned char>(text[at]));
      if (child == children_.end()) break;
      node = child->second;
      if (ids_[node] >= 0) longest = {.begin = begin, .end = at + 1, .id = ids_[node]};
    }
    if (longest) return longest;
  }
  return std::nullopt;
}

Tokenizer::Tokenizer(const std::filesystem::path& path) : file_(read_tokenizer_file(path)) {
  for (const AddedToken& token : file_.added) {
    if (token.normalized) {
      normalized_added_.add(normalize(token.content), token.id);
    } else {
      raw_added_.add(token.content, token.id);
    }
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text) {
  if (valid_utf8_prefix(text) != text.size()) throw InputError("the text is not valid UTF-8");
  std::vector<Token> out;
  out.reserve((text.size() / 3) + 2);
  cut_out(raw_added_, text, true, out, [&](std::string_view raw, bool first_raw) {
    cut_out(normalized_added_, normalize(raw), first_raw, out,
            [&](std::string_view plain, bool first) { encode_words(plain, first, out); });
  });
  return out;
}

std::string Tokenizer::normalize(std::string_view text) const {
  std::string normalized(text);
  for (const Normalizer& step : file_.normalizers) normalized = step(normalized);
  return normalized;
}

void Tokenizer::encode_words(std::string_view text, bool first, std::vector<Token>& out) {
  const auto& [space, after] = file_.breaks;
  std::vector<WordStart>& words = last_.words;
  std::vector<Token>& tokens = last_.tokens;
  const std::size_t same =
      first == last_.first ? std::ranges::mismatch(text, last_.text).in1 - text.begin() : 0;
  while (words.size() > 1 && words.back().byte + space.size() > same) words.pop_back();
  tokens.resize(words.back().token);
  last_.text = text;
  last_.first = first;

  const auto finish_word = [&](std::size_t end) {
    const std::size_t start = words.back().byte;
    encode_word(text.substr(start, end - start), first && start == 0, tokens);
  };
  for (std::size_t at = words.back().byte; (at = text.find(space, at + 1)) != std::string_view::npos;) {
    if (!after[static_cast<unsigned char>(text[at - 1])]) continue;
    finish_word(at);
    words.push_back({at, tokens.size()});
  }
  finish_word(text.size());
  out.append_range(tokens);
}

void Tokenizer::encode_word(std::string_view word, bool first, std::vector<Token>& out) {
  if (word.size() > kLongestRemembered) {
    out.append_range(run_pipeline(word, first));
    return;
  }
  auto& seen = seen_[first ? 1 : 0];
  if (seen.size() > kMostRemembered) seen.clear();
  auto found = seen.find(std::string(word));
  if (found == seen.end()) found = seen.emplace(word, run_pipeline(word, first)).first;
  out.append_range(found->second);
}

std::vector<Token> Tokenizer::run_pipeline(std::string_view word, bool first) const {
  std::vector<std::string> pieces{std::string(word)};
  for (const PreTokenizer& step : file_.pre_tokenizers) {
    std::vector<std::string> next;
    for (const std::string& piece : pieces) step(piece, first && next.empty(), next);
    pieces = std::move(next);
  }
  std::vector<Token> ids;
  for (const std::string& piece : pieces) file_.bpe->encode(piece, ids);
  return ids;
}

std::optional<Token> Tokenizer::find(std::string_view token) const {
  const auto added = std::ranges::find(file_.added, token, &AddedToken::content);
  return added != file_.added.end() ? added->id : file_.bpe->find(token);
}

std::string Tokenizer::text(Token token) const {
  const auto added = std::ranges::find(file_.added, token, &AddedToken::id);
  const auto& tokens = file_.bpe->tokens();
  const bool is_added = added != file_.added.end();
  if (!is_added && (token < 0 || token >= std::ssize(tokens))) return {};
  const std::string& spelling = is_added ? added->content : tokens[token];
  if (file_.byte_level) return is_added ? spelling : unmap_bytes(spelling);
  unsigned char byte = 0;
  if (spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>') &&
      std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5]) {
    return {static_cast<char>(byte)};
  }
  return replace_all(spelling, kMetaspace, " ");
}

}  // namespace circuitsweep
