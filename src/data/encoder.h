#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "circuitsweep/pair.h"
#include "data/dataset.h"

namespace circuitsweep {

class Tokenizer;

// Text around every text prompt, for chat formats.
struct PromptFormat {
  std::string before;
  std::string after;
};

// What encoding needs to know of a model.
struct ModelInput {
  std::string name;
  std::filesystem::path folder;  // with tokenizer.json and tokenizer_config.json, where there is text
  int vocab = 0;
  int context = 0;
  std::optional<Token> config_bos;  // config.json's bos_token_id
  PromptFormat prompt;
};

struct EncodedDataset {
  std::string name;
  std::vector<std::optional<Pair>> pairs;  // one for each of Dataset::rows; empty where dropped as misaligned
  std::size_t substituted = 0;             // rows of a generated task that were redrawn for this tokenizer
};

// Turns datasets into one model's tokens. It loads the tokenizer when first needed. For one thread at a time.
class Encoder {
 public:
  explicit Encoder(ModelInput model);

  // Checks every row. Throws InputError, which lists the bad ones.
  EncodedDataset encode(const Dataset& dataset);

  // The bytes that a token stands for, which may be part of a character. Empty without a tokenizer.
  std::string token_text(Token token);

 private:
  Tokenizer& tokenizer();

  ModelInput model_;
  std::shared_ptr<Tokenizer> tokenizer_;
};

}  // namespace circuitsweep
