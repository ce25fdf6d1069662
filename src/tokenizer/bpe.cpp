#include "tokenizer/bpe.h"

#include <format>
#include <functional>
#include <queue>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

constexpr Token kMergedAway = -1;

std::uint64_t merge_key(Token left, Token right) {
  return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
}

}  // namespace

Bpe::Bpe(std::vector<std::string> tokens, Options options)
    : tokens_(std::move(tokens)), options_(std::move(options)) {
  ids_.reserve(tokens_.size());
  for (const auto [id, token] : std::views::enumerate(tokens_)) {
    if (!token.empty()) ids_[token] = static_cast<Token>(id);
  }
}

std::optional<Token> Bpe::find(std::string_view token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

Token Bpe::require(std::string_view token) const {
  if (const auto id = find(token)) return *id;
  throw InputError(std::format("the tokenizer uses {}, which is not in its vocabulary", quote(token)));
}

void Bpe::add_merge(std::string_view left, std::string_view right) {
  merges_[merge_key(require(left), require(right))] = {next_rank_++,
                                                       require(std::string(left).append(right))};
}

const Bpe::Merge* Bpe::find_merge(Token left, Token right) const {
  const auto found = merges_.find(merge_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

bool Bpe::append_bytes(std::string_view character, std::vector<Token>& out) const {
  const std::size_t before = out.size();
  for (const unsigned char byte : character) {
    const auto id = find(std::format("<0x{:02X}>", byte));
    if (!id) {
      out.resize(before);
      return false;
    }
    out.push_back(*id);
  }
  return true;
}

std::vector<Token> Bpe::characters(std::string_view piece) const {
  std::vector<Token> out;
  bool unknown_pending = false;
  const auto flush = [&] {
    if (std::exchange(unknown_pending, false)) out.push_back(require(options_.unknown));
  };
  while (!piece.empty()) {
    const std::string_view character = piece.substr(0, first_character(piece).bytes);
    piece.remove_prefix(character.size());
    if (const auto id = find(character)) {
      flush();
      out.push_back(*id);
    } else if (!(options_.byte_fallback && append_bytes(character, out)) && !options_.unknown.empty()) {
      if (!options_.fuse_unknown) flush();
      unknown_pending = true;
    }
  }
  flush();
  return out;
}

void Bpe::encode(std::string_view piece, std::vector<Token>& out) const {
  if (const auto whole = options_.ignore_merges ? find(piece) : std::nullopt) {
    out.push_back(*whole);
    return;
  }
  // A piece can be a whole paragraph, so the symbols are a linked list and the possible merges are a heap.
  std::vector<Token> symbols = characters(piece);
  const int size = static_cast<int>(symbols.size());
  std::vector<int> previous(size);
  std::vector<int> next(size);
  using Candidate = std::tuple<int, int, Token>;  // (rank, index of the left symbol, merged token)
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> heap;
  const auto merge_at = [&](int i) {
    return i >= 0 && next[i] < size ? find_merge(symbols[i], symbols[next[i]]) : nullptr;
  };
  const auto offer = [&](int i) {
    if (const Merge* merge = merge_at(i)) heap.emplace(merge->rank, i, merge->result);
  };
  for (int i = 0; i < size; ++i) {
    previous[i] = i - 1;
    next[i] = i + 1;
    offer(i);
  }
  while (!heap.empty()) {
    const auto [rank, i, result] = heap.top();
    heap.pop();
    const Merge* current = merge_at(i);
    if (current == nullptr || current->result != result) continue;
    symbols[i] = result;
    symbols[next[i]] = kMergedAway;
    next[i] = next[next[i]];
    if (next[i] < size) previous[next[i]] = i;
    offer(previous[i]);
    offer(i);
  }
  for (int i = 0; i < size; i = next[i]) out.push_back(symbols[i]);
}

}  // namespace circuitsweep
