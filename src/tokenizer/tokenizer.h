#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "circuitsweep/pair.h"
#include "tokenizer/tokenizer_file.h"

namespace circuitsweep {

// Runs a tokenizer.json as written. It remembers the words that it has seen, so only one thread may use it.
class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& path);

  // The ids that the `tokenizers` library gives with add_special_tokens=False.
  std::vector<Token> encode(std::string_view text);

  std::optional<Token> find(std::string_view token) const;  // `token` is spelt as in the file.
  std::string text(Token token) const;                      // The token's bytes; empty for an unused id.

 private:
  // Finds the leftmost added token in a text. If several start there, it finds the longest.
  class Trie {
   public:
    struct Match {
      std::size_t begin;
      std::size_t end;
      Token id;
    };

    void add(std::string_view content, Token id);
    std::optional<Match> find(std::string_view text) const;

   private:
    std::array<bool, 256> starts_{};
    std::unordered_map<std::size_t, std::size_t> children_;  // 256 · node + byte -> node
    std::vector<Token> ids_{-1};                             // by node; -1 if no token ends there
  };

  struct WordStart {
    std::size_t byte = 0;
    std::size_t token = 0;
  };
  // A stretch of text between added tokens, with its tokens.
  struct Stretch {
    std::string text;
    bool first = false;  // The stretch starts the whole text.
    std::vector<Token> tokens;
    std::vector<WordStart> words{WordStart()};
  };

  std::string normalize(std::string_view text) const;
  void encode_words(std::string_view text, bool first, std::vector<Token>& out);
  void encode_word(std::string_view word, bool first, std::vector<Token>& out);
  std::vector<Token> run_pipeline(std::string_view word, bool first) const;

  TokenizerFile file_;
  Trie raw_added_;
  Trie normalized_added_;
  // Words' tokens. Index 1 has the words that start a text.
  std::array<std::unordered_map<std::string, std::vector<Token>>, 2> seen_;
  // A row's prompts and answers start alike, so each text reuses the words that it shares with the last text.
  Stretch last_;
};

}  // namespace circuitsweep
