#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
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
  std::filesystem::path folder;  // Has tokenizer.json and tokenizer_config.json, if text is to be encoded.
  int vocab = 0;
  int context = 0;
  std::optional<Token> config_bos;  // config.json's bos_token_id
  PromptFormat prompt;
};

struct EncodedDataset {
  std::string name;
  std::vector<std::optional<Pair>> pairs;   // One per row of the Dataset; empty if the row was dropped.
  std::size_t substituted = 0;              // How many generated rows were redrawn for this tokenizer.
  std::map<std::size_t, RowFault> dropped;  // by row
};

std::map<std::string_view, std::size_t> dropped_by_cause(const EncodedDataset& dataset);

// The named positions that a run reads. If this is unset, it may read any that a row has.
using UsedPositions = std::optional<std::set<std::string>>;

// Turns datasets into a model's tokens, loading the tokenizer when it is first needed. It is not thread-safe.
class Encoder {
 public:
  explicit Encoder(ModelInput model);

  // Encodes and checks every row. Throws an InputError that lists the bad rows.
  EncodedDataset encode(const Dataset& dataset, const UsedPositions& used = {});

  // The bytes that a token stands for, which may be part of a character. Empty if the model has no tokenizer.
  std::string token_text(Token token);
  std::string text(std::span<const Token> tokens);

 private:
  Tokenizer& tokenizer();

  ModelInput model_;
  std::shared_ptr<Tokenizer> tokenizer_;
};

}  // namespace circuitsweep
