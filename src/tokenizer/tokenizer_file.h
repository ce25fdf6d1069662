#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "circuitsweep/pair.h"
#include "tokenizer/bpe.h"

namespace circuitsweep {

inline constexpr std::string_view kMetaspace = "\u2581";  // SentencePiece's sign for a space

// The character that a byte-level vocabulary writes for each byte.
const std::array<std::string, 256>& byte_characters();

struct AddedToken {
  std::string content;
  Token id = 0;
  bool normalized = false;  // The token is looked for in the normalized text.
};

using Normalizer = std::function<std::string(std::string_view text)>;
// Appends what `piece` becomes to `out`. `first` says that the piece starts the whole text.
using PreTokenizer = std::function<void(std::string_view piece, bool first, std::vector<std::string>& out)>;

// Normalized text can be cut before `space` without changing its tokens, if the preceding byte is marked in
// `after`. Cutting there lets the tokenizer encode each distinct word only once.
struct WordBreaks {
  std::string_view space = " ";
  std::array<bool, 256> after{};
};

// The parts of a tokenizer.json that determine ids. The post-processor is left out: it only adds a template.
struct TokenizerFile {
  std::vector<AddedToken> added;
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  std::unique_ptr<Bpe> bpe;
  bool byte_level = false;
  WordBreaks breaks;
};

// Throws InputError, naming any component that is not implemented.
TokenizerFile read_tokenizer_file(const std::filesystem::path& path);

}  // namespace circuitsweep
