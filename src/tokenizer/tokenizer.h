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

// A tokenizer.json, run as written. It remembers the words it has seen, so it is for one thread at a time.
class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& path);

  // The ids that the `tokenizers` library gives with add_special_tokens=False.
  std::vector<Token> encode(std::string_view text);

  std::optional<Token> find(std::string_view token) const;  // spelt as in the file
  std::string text(Token token) const;                      // its bytes; empty for an unused id

 private:
  // Finds added tokens: the leftmost, and of those the longest.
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
    std::vector<Token> ids_{-1};                             // by node; -1 where no token ends
  };

  struct WordStart {
    std::size_t byte = 0;
    std::size_t token = 0;
  };
  // Text between added tokens.
  struct Stretch {
    std::string text;
    bool first = false;  // it starts the whole text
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
  std::array<std::unordered_map<std::string, std::vector<Token>>, 2> seen_;  // by whether a word is first
  // A row's prompts, with and without its answers, start alike. Each goes on from where it leaves the last.
  Stretch last_;
};

}  // namespace circuitsweep
