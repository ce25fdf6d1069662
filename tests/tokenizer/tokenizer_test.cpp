#include "tokenizer/tokenizer.h"

#include <gmock/gmock.h>

#include <tuple>

#include "base/json.h"
#include "base/random.h"
#include "support/support.h"
#include "tokenizer/unicode.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;

std::filesystem::path fixture(const std::string& name) {
  return source_path("tests/tokenizer/fixtures/" + name + ".json");
}

TEST(Tokenizer, GivesTheLibrarysIdsForEveryFamily) {
  const Json expected = read_json(fixture("expected"), 1 << 20);
  ASSERT_EQ(expected["ids"].size(), 9);
  for (const auto& [family, ids] : expected["ids"].items()) {
    Tokenizer tokenizer(fixture(family));
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const std::string text = expected["texts"][i];
      ASSERT_EQ(tokenizer.encode(text), ids[i].get<std::vector<Token>>()) << family << ": " << text;
    }
  }
}

TEST(Tokenizer, DoesNotDependOnTheTextBefore) {
  const Json expected = read_json(fixture("expected"), 1 << 20);
  for (const auto& [family, ids] : expected["ids"].items()) {
    Tokenizer tokenizer(fixture(family));
    Random random(1);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const std::string text = expected["texts"][i];
      for (const std::string_view ending : {"", "s", " ", "  x y", "\u2581", "\u2582"}) {
        const std::string start = text.substr(0, random.below(text.size() + 1));
        tokenizer.encode(start.substr(0, valid_utf8_prefix(start)).append(ending));
        ASSERT_EQ(tokenizer.encode(text), ids[i].get<std::vector<Token>>()) << family << ": " << text;
      }
    }
  }
}

TEST(Tokenizer, TokenTextsSpellTheInput) {
  Random random(1);
  for (const std::string family : {"gpt2", "llama3", "gemma"}) {
    Tokenizer tokenizer(fixture(family));
    for (int trial = 0; trial < 200; ++trial) {
      std::string text = trial % 2 == 0 ? "<s>" : "";
      for (int i = 0; i < 20; ++i)
        text += i % 4 == 0 ? " " : to_utf8(random.below(i % 3 == 0 ? 0x2000 : 128));
      std::string spelt;
      for (const Token token : tokenizer.encode(text)) spelt += tokenizer.text(token);
      ASSERT_EQ(spelt, text) << family;
    }
  }
}

TEST(Tokenizer, ReadsTheOlderSpellings) {
  const TemporaryFolder folder;
  Tokenizer tokenizer(folder.write("tokenizer.json", R"({
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true},
    "model": {"vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "bĠ": 4}, "merges": ["b Ġ", "a b"]}})"));
  EXPECT_THAT(tokenizer.encode("ab a?"), ::testing::ElementsAre(2, 3, 2, 0));
}

TEST(Tokenizer, RefusesWhatItDoesNotImplementByName) {
  const TemporaryFolder folder;
  for (const auto& [pointer, value, named] : std::vector<std::tuple<std::string, Json, std::string>>{
           {"/normalizer", {{"type", "Lowercase"}}, "Lowercase"},
           {"/pre_tokenizer/pretokenizers/0/type", "Whitespace", "Whitespace"},
           {"/pre_tokenizer/pretokenizers/0/behavior", "Removed", "Removed"},
           {"/pre_tokenizer/pretokenizers/0/pattern/Regex", "(", "bad pattern"},
           {"/model/type", "Unigram", "Unigram"},
           {"/model/dropout", 0.1, "dropout"},
           {"/model/end_of_word_suffix", "</w>", "end_of_word_suffix"},
           {"/model/vocab/a", 4'000'000'000, "limit"},
           {"/model/merges/0", "a nowhere", "nowhere"},
           {"/model/merges", 3, "merges"},
           {"/added_tokens/0/rstrip", true, "rstrip"}}) {
    Json json = read_json(fixture("llama3"), 1 << 20);
    json[Json::json_pointer(pointer)] = value;
    const auto path = folder.write("tokenizer.json", json.dump());
    EXPECT_THAT(input_error([&] { Tokenizer{path}; }), AllOf(HasSubstr(named), HasSubstr("tokenizer.json")));
  }
}

}  // namespace
}  // namespace circuitsweep::testing
