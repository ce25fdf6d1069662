#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "circuitsweep/pair.h"

namespace circuitsweep {

// Byte-pair encoding of one piece of text, as the `tokenizers` library does it.
class Bpe {
 public:
  struct Options {
    std::string unknown;         // The token for a character outside the vocabulary. If empty, it is dropped.
    bool fuse_unknown = false;   // A run of unknown characters gives one token.
    bool byte_fallback = false;  // "<0xHH>" tokens are tried before `unknown`.
    bool ignore_merges = false;  // A piece that is itself a token is taken whole.
  };

  Bpe(std::vector<std::string> tokens, Options options);  // `tokens` is by id, with "" for an unused id.
  Bpe(const Bpe&) = delete;
  Bpe& operator=(const Bpe&) = delete;

  void reserve_merges(std::size_t count) { merges_.reserve(count); }
  void add_merge(std::string_view left, std::string_view right);  // Merges must be added best first.
  void encode(std::string_view piece, std::vector<Token>& out) const;

  std::optional<Token> find(std::string_view token) const;
  const std::vector<std::string>& tokens() const { return tokens_; }

 private:
  struct Merge {
    int rank;
    Token result;
  };

  Token require(std::string_view token) const;
  const Merge* find_merge(Token left, Token right) const;
  bool append_bytes(std::string_view character, std::vector<Token>& out) const;
  std::vector<Token> characters(std::string_view piece) const;

  std::vector<std::string> tokens_;
  Options options_;
  std::unordered_map<std::string_view, Token> ids_;  // views of `tokens_`
  std::unordered_map<std::uint64_t, Merge> merges_;
  int next_rank_ = 0;
};

}  // namespace circuitsweep
