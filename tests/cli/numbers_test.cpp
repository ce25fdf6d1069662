// Whole jobs whose numbers once rested on a leak or on rounding, or whose failure named no example.

#include <algorithm>
#include <cstring>
#include <format>
#include <ranges>

#include "base/json.h"
#include "cli/program.h"
#include "store/hdf5.h"
#include "support/dense.h"

namespace circuitsweep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Numbers : public Program {
 protected:
  // Puts a NaN in one token's embedding in the tiny GPT-2.
  void damage_embedding(Token token) const {
    std::string file = read("gpt2/model.safetensors");
    std::uint64_t header_bytes = 0;
    std::memcpy(&header_bytes, file.data(), sizeof(header_bytes));
    const Json header = Json::parse(file.substr(sizeof(header_bytes), header_bytes));
    for (const auto& [name, tensor] : header.items()) {
      if (!name.ends_with("wte.weight")) continue;
      const auto start = tensor["data_offsets"][0].get<std::size_t>();
      const std::size_t row_bytes = (tensor["data_offsets"][1].get<std::size_t>() - start) / kTinyVocab;
      // All ones is a NaN in every floating-point type.
      file.replace(sizeof(header_bytes) + header_bytes + start + token * row_bytes, row_bytes, row_bytes,
                   '\xff');
    }
    write("gpt2/model.safetensors", file);
  }
};

TEST_F(Numbers, MeansAreOfTheRowsThatAreNotEvaluated) {
  std::vector<Pair> all;  // A mean would take a repeated clean prompt only once, so none is repeated.
  for (const Pair& pair : random_pairs({.count = 30, .min_length = 7, .max_length = 7})) {
    if (!std::ranges::contains(all, pair.clean, &Pair::clean)) all.push_back(pair);
  }
  write_pairs("some.jsonl", all);
  for (const bool corrupted : {false, true}) {
    const std::string out = corrupted ? "corrupted" : "clean";
    write("job.yaml", R"({models: gpt2, circuits: random, sizes: 0, interventions: [mean, mean-positional],
                          examples: {evaluate: 8}, datasets: {path: some.jsonl, mean_over: )" +
                          out + "}}");
    ASSERT_THAT(run(out), Exits(0, ""));
    std::vector<std::int64_t> drawn(16);  // the same 8 rows for each intervention
    Hdf5File(path(out + "/results.h5"), Hdf5File::Mode::Read).read<std::int64_t>("baselines/row", drawn);
    std::vector<Pair> evaluated;
    std::vector<Pair> others;
    for (const auto [row, pair] : std::views::enumerate(all))
      (std::ranges::contains(drawn, row) ? evaluated : others).push_back(pair);
    for (const auto [cell, fill] : std::views::enumerate(std::array{Fill::Mean, Fill::MeanPositional})) {
      const auto values =
          DenseModel(path("gpt2"))
              .evaluate(evaluated, std::array{Circuit::empty(kGraph)}, {fill}, std::array{Metric::LogitDiff},
                        {.population = others, .options = {.over_corrupted = corrupted}});
      EXPECT_NEAR(std::stod(rows(out + "/sweep.csv").at(cell).at("empty")), mean(values[0][0]), 1e-4);
    }
  }
}

// The second pair runs first, and the two share their first token.
TEST_F(Numbers, ANanNamesItsExample) {
  damage_embedding(5);
  write_pairs("some.jsonl", std::vector<Pair>{{{1, 9, 14, 30, 7}, {1, 22, 14, 30, 8}, {11}, {40}},
                                              {{1, 5, 44, 12}, {1, 6, 44, 13}, {20}, {33}}});
  write("job.yaml",
        "{models: gpt2, datasets: some.jsonl, circuits: [random, eap-ig], sizes: 50%, examples: all}");
  ASSERT_THAT(run("out"), Exits(1, "some.jsonl, line 2"));
  ASSERT_EQ(rows("out/sweep.csv").size(), 2);
  for (const CsvRow& row : rows("out/sweep.csv"))
    EXPECT_THAT(row.at("status"), HasSubstr("at some.jsonl, line 2"));
}

TEST_F(Numbers, ACacheSmallerThanTheJobGivesHits) {
  write("job.yaml", "{models: gpt2, datasets: pairs.jsonl, circuits: random, sizes: 5, examples: all}");
  ASSERT_THAT(run("sized", {"--set", "cache={path: whole}"}), Exits(0, ", 0 read from the cache"));
  std::uintmax_t bytes = 0;
  for (const std::filesystem::path& file : files("whole")) bytes += std::filesystem::file_size(file);
  const Words half{"--set", std::format("cache={{path: half, limit: {}kB}}", bytes / 2000)};
  ASSERT_THAT(run("first", half), Exits(0, ", 0 read from the cache"));
  const Outcome second = run("second", half);
  ASSERT_THAT(second, Exits(0, "read from the cache"));
  EXPECT_THAT(second.err, Not(HasSubstr(", 0 read from the cache")));
}

}  // namespace
}  // namespace circuitsweep::testing
