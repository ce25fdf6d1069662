#include "tokenizer/tokenizer_file.h"

#include <simdjson.h>

#include <algorithm>
#include <cstdint>
#include <format>
#include <optional>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

using simdjson::dom::element;
using Array = simdjson::dom::array;
using Pieces = std::vector<std::string>;

constexpr std::size_t kMaxFileBytes = 256 << 20;
constexpr std::size_t kMaxDepth = 64;
constexpr std::uint64_t kMaxTokens = 1 << 22;

// The patterns of GPT-2, Llama 3 and Qwen. None of them looks behind, or joins a space to the visible
// character before it, so text can be cut before such a space.
constexpr std::array<std::string_view, 3> kWordPatterns{
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)",
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"};

[[noreturn]] void refuse(std::string_view kind, std::string_view name) {
  throw InputError(std::format("the {} {} is not supported", kind, quote(name)));
}

// Returns an empty optional if the key is missing or null.
template <class T>
std::optional<T> find(element object, std::string_view key) {
  element value;
  if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  if (!value.is<T>()) throw InputError(std::format("`{}` has the wrong type", key));
  return value.get<T>().value();
}

template <class T>
T require(element object, std::string_view key) {
  if (const auto value = find<T>(object, key)) return *value;
  throw InputError(std::format("`{}` is missing", key));
}

std::string_view text(element object, std::string_view key, std::string_view absent = {}) {
  return find<std::string_view>(object, key).value_or(absent);
}

bool flag(element object, std::string_view key, bool absent = false) {
  return find<bool>(object, key).value_or(absent);
}

Token token_id(std::uint64_t id) {
  if (id >= kMaxTokens) throw InputError(std::format("token id {} is past the limit of {}", id, kMaxTokens));
  return static_cast<Token>(id);
}

// A component as a flat list, in which each Sequence is replaced by its parts.
std::vector<element> flattened(element component, std::string_view parts_key) {
  if (text(component, "type") != "Sequence") return {component};
  std::vector<element> found;
  for (const element part : require<Array>(component, parts_key))
    found.append_range(flattened(part, parts_key));
  return found;
}

std::vector<element> components(element root, std::string_view key, std::string_view parts_key) {
  return find<simdjson::dom::object>(root, key) ? flattened(root[key], parts_key) : std::vector<element>();
}

Normalizer normalizer(element json) {
  const std::string_view type = text(json, "type");
  if (type == "NFC") return nfc;
  if (type == "Prepend") {
    return [prefix = std::string(text(json, "prepend"))](std::string_view input) {
      return input.empty() ? std::string() : prefix + std::string(input);
    };
  }
  if (type != "Replace") refuse("normalizer", type);
  const std::string from(text(json["pattern"], "String"));
  if (from.empty()) refuse("normalizer", "Replace with a Regex or an empty pattern");
  return [from, to = std::string(text(json, "content"))](std::string_view input) {
    return replace_all(input, from, to);
  };
}

PreTokenizer split(const Regex& regex, std::string_view behavior) {
  const bool before = behavior == "Isolated" || behavior == "MergedWithNext";
  const bool after = behavior == "Isolated" || behavior == "MergedWithPrevious";
  if (!before && !after) refuse("Split behavior", behavior);
  return [=](std::string_view piece, bool /*first*/, Pieces& out) {
    std::size_t start = 0;
    const auto cut = [&](std::size_t at) {
      if (at > start) out.emplace_back(piece.substr(start, at - start));
      start = at;
    };
    for (const auto& [begin, end] : regex.find_all(piece)) {
      if (before) cut(begin);
      if (after) cut(end);
    }
    cut(piece.size());
  };
}

// Replaces every space by `space`, and starts a piece with `space` if the prepend scheme says so.
PreTokenizer mark_spaces(std::string_view space, std::string_view scheme) {
  const bool always = scheme == "always";
  const bool at_first = scheme == "first";
  if (!always && !at_first && scheme != "never") refuse("prepend_scheme", scheme);
  return [=](std::string_view piece, bool first, Pieces& out) {
    std::string marked = replace_all(piece, " ", space);
    if ((always || (at_first && first)) && !marked.starts_with(space)) marked.insert(0, space);
    out.push_back(std::move(marked));
  };
}

void map_bytes(std::string_view piece, bool /*first*/, Pieces& out) {
  std::string& mapped = out.emplace_back();
  for (const unsigned char byte : piece) mapped += byte_characters()[byte];
}

void add_pre_tokenizer(element json, TokenizerFile& file) {
  auto& parts = file.pre_tokenizers;
  const std::string_view type = text(json, "type");
  if (type == "ByteLevel") {
    if (flag(json, "add_prefix_space")) parts.push_back(mark_spaces(" ", "always"));
    if (flag(json, "use_regex", true)) parts.push_back(split(Regex(kWordPatterns[0]), "Isolated"));
    parts.emplace_back(map_bytes);
    file.byte_level = true;
  } else if (type == "Digits") {
    parts.push_back(split(Regex(flag(json, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"), "Isolated"));
  } else if (type == "Split") {
    if (flag(json, "invert")) refuse("Split option", "invert");
    const auto literal = find<std::string_view>(json["pattern"], "String");
    const Regex regex(literal ? *literal : require<std::string_view>(json["pattern"], "Regex"),
                      literal ? Regex::Syntax::Literal : Regex::Syntax::Ruby);
    parts.push_back(split(regex, text(json, "behavior")));
  } else if (type == "Metaspace") {
    if (text(json, "replacement") != kMetaspace) refuse("Metaspace replacement", text(json, "replacement"));
    const bool prefixed = flag(json, "add_prefix_space", true);
    parts.push_back(mark_spaces(kMetaspace, prefixed ? text(json, "prepend_scheme", "always") : "never"));
    if (flag(json, "split", true))
      parts.push_back(split(Regex(kMetaspace, Regex::Syntax::Literal), "MergedWithNext"));
  } else {
    refuse("pre-tokenizer", type);
  }
}

// Whether the pre-tokenizers are an optional Digits, a split by one of kWordPatterns, and the byte mapping.
bool splits_words(std::vector<element> parts) {
  if (!parts.empty() && text(parts.front(), "type") == "Digits") parts.erase(parts.begin());
  if (parts.empty() || text(parts.back(), "type") != "ByteLevel" || flag(parts.back(), "add_prefix_space"))
    return false;
  if (parts.size() == 1) return flag(parts[0], "use_regex", true);
  return parts.size() == 2 && text(parts[0], "type") == "Split" && text(parts[0], "behavior") == "Isolated" &&
         std::ranges::contains(kWordPatterns, text(parts[0]["pattern"], "Regex"));
}

WordBreaks word_breaks(const std::vector<element>& parts, element model, const Bpe& bpe) {
  WordBreaks breaks;
  if (splits_words(parts)) {
    std::fill(&breaks.after['!'], &breaks.after['~'] + 1, true);
    return breaks;
  }
  // A SentencePiece tokenizer merges across the whole text, but only into tokens of its vocabulary. So a cut
  // is safe after any byte that no token has before a space.
  const std::string_view type = parts.size() == 1 ? text(parts[0], "type") : "";
  const bool unsplit = parts.empty() || (type == "Split" && text(parts[0]["pattern"], "String") == " ");
  if ((!unsplit && type != "Metaspace") || flag(model, "ignore_merges") || !bpe.find(kMetaspace))
    return breaks;
  if (unsplit) breaks.space = kMetaspace;
  for (char visible = '!'; visible <= '~'; ++visible)
    breaks.after[visible] = bpe.find({&visible, 1}).has_value();
  for (const std::string& token : bpe.tokens()) {
    for (auto at = token.find(kMetaspace, 1); at != std::string::npos; at = token.find(kMetaspace, at + 1))
      breaks.after[static_cast<unsigned char>(token[at - 1])] = false;
  }
  return breaks;
}

void add_merges(Array merges, Bpe& bpe) {
  bpe.reserve_merges(merges.size());
  for (const element merge : merges) {
    if (merge.is_array()) {
      bpe.add_merge(merge.at(0), merge.at(1));
      continue;
    }
    const std::string_view both = merge;
    const std::size_t space = both.find(' ');
    if (space == std::string_view::npos) throw InputError(std::format("{} is not a merge", quote(both)));
    if (!both.starts_with("#version")) bpe.add_merge(both.substr(0, space), both.substr(space + 1));
  }
}

std::unique_ptr<Bpe> read_bpe(element model) {
  if (const auto type = text(model, "type", "BPE"); type != "BPE") refuse("model", type);
  if (find<double>(model, "dropout").value_or(0) != 0) refuse("BPE option", "dropout");
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!text(model, key).empty()) refuse("BPE option", key);
  }
  std::vector<std::string> tokens;
  for (const auto [token, number] : require<simdjson::dom::object>(model, "vocab")) {
    const std::size_t id = token_id(number);
    if (id >= tokens.size()) tokens.resize(id + 1);
    if (!tokens[id].empty()) throw InputError(std::format("two tokens have the id {}", id));
    tokens[id] = token;
  }
  auto bpe =
      std::make_unique<Bpe>(std::move(tokens), Bpe::Options{.unknown = std::string(text(model, "unk_token")),
                                                            .fuse_unknown = flag(model, "fuse_unk"),
                                                            .byte_fallback = flag(model, "byte_fallback"),
                                                            .ignore_merges = flag(model, "ignore_merges")});
  add_merges(require<Array>(model, "merges"), *bpe);
  return bpe;
}

AddedToken added_token(element json) {
  for (const std::string_view key : {"lstrip", "rstrip", "single_word"}) {
    if (flag(json, key)) refuse("added-token option", key);
  }
  return {.content = std::string(text(json, "content")),
          .id = token_id(require<std::uint64_t>(json, "id")),
          .normalized = flag(json, "normalized")};
}

TokenizerFile interpret(element root) {
  TokenizerFile file;
  if (const auto added = find<Array>(root, "added_tokens")) {
    for (const element token : *added) file.added.push_back(added_token(token));
  }
  for (const element step : components(root, "normalizer", "normalizers"))
    file.normalizers.push_back(normalizer(step));
  const std::vector<element> parts = components(root, "pre_tokenizer", "pretokenizers");
  for (const element step : parts) add_pre_tokenizer(step, file);
  require<simdjson::dom::object>(root, "model");
  file.bpe = read_bpe(root["model"]);
  file.breaks = word_breaks(parts, root["model"], *file.bpe);
  return file;
}

}  // namespace

const std::array<std::string, 256>& byte_characters() {
  static const auto table = [] {
    std::array<std::string, 256> characters;
    char32_t substitute = 0x100;
    for (char32_t byte = 0; byte < characters.size(); ++byte) {
      const bool visible = (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173);
      characters[byte] = to_utf8(visible ? byte : substitute++);
    }
    return characters;
  }();
  return table;
}

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, kMaxFileBytes);
  try {
    simdjson::dom::parser parser;
    if (const auto error = parser.allocate(bytes.size(), kMaxDepth)) throw simdjson::simdjson_error(error);
    return with_origin(path.string(), [&] { return interpret(parser.parse(bytes)); });
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::DEPTH_ERROR)
      throw InputError(std::format("{}: nested deeper than the limit of {}", path.string(), kMaxDepth));
    throw InputError(std::format("{}: not a tokenizer file: {}", path.string(), error.what()));
  }
}

}  // namespace circuitsweep
