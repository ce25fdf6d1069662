#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/partners.h"
#include "data/answers.h"
#include "data/encoder.h"
#include "data/read_bytes.h"

namespace circuitsweep::testing {

// A model folder with one of the tiny tokenizers, in which "Mary", "John" and a few others are whole words.
class Encoding : public ::testing::Test {
 protected:
  Encoding() { use("gpt2"); }

  void use(const std::string& family, std::string_view config = R"({"bos_token": "<s>"})") {
    const auto path = source_path("tests/tokenizer/fixtures/" + family + ".json");
    tokenizer.emplace(folder.write("tokenizer.json", read_file(path, 1 << 20)));
    folder.write("tokenizer_config.json", config);
  }

  EncodedDataset encode_all(std::vector<Row> rows) const {
    for (int i = 0; i < std::ssize(rows); ++i) rows[i].record = i;
    return Encoder(model).encode({.spec = spec, .rows = rows, .main_rows = rows.size()});
  }
  Pair encode(const Row& row) const { return *encode_all({row}).pairs.at(0); }
  std::string error(const Row& row) const {
    return input_error([&] { encode(row); });
  }

  std::string spell(const Tokens& tokens) const { return text_of(tokens, *tokenizer); }
  std::string spell(const Pair& pair, const std::string& name, Side side) const {
    const Span span = named_span(pair, name, side).value();
    return spell(Tokens(std::from_range, std::span(pair.prompt(side)).subspan(span.first, span.count)));
  }
  Token id(std::string_view text) { return tokenizer->encode(text).at(0); }
  Answer as_id(std::string_view text) { return Tokens{id(text)}; }

  static Row row(const std::string& ending = " to", Answer correct = " John", Answer incorrect = " Mary") {
    return {"A gave it" + ending, "B gave it" + ending, {std::move(correct)}, {std::move(incorrect)}};
  }

  TemporaryFolder folder;
  std::optional<Tokenizer> tokenizer;
  ModelInput model{.name = "tiny", .folder = folder.path(), .vocab = 600, .context = 128};
  DatasetSpec spec{.name = "pairs", .path = "pairs.json"};
};

}  // namespace circuitsweep::testing
