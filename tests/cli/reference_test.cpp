#include <algorithm>
#include <cmath>

#include "cli/program.h"

// Trained models from the hub, against values from a dense float64 implementation on transformers' modules.
namespace circuitsweep::testing {
namespace {

class WorkedValues : public Program, public ::testing::WithParamInterface<const char*> {};

TEST_P(WorkedValues, AreReproduced) {
  const std::string job = source_path("tests/cli/reference") / GetParam();
  ASSERT_THAT(call({"run", job + ".yaml", "--out", "out"}), Exits(0, ""));
  const std::vector<CsvRow> expected = rows(job + ".expected.csv");
  const std::vector<CsvRow> actual = rows("out/sweep.csv");
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t row = 0; row < expected.size(); ++row) {
    const auto wanted = [&](const std::string& column) { return std::stod(expected[row].at(column)); };
    for (const auto& [column, text] : expected[row]) {
      SCOPED_TRACE(::testing::Message() << "row " << row + 1 << ", " << column);
      if (std::ranges::count(Words{"clean", "corrupt", "empty", "full", "raw", "score"}, column) > 0) {
        const double gain =
            column == "score" ? std::max(1.0, 2 / std::abs(wanted("full") - wanted("empty"))) : 1;
        EXPECT_NEAR(std::stod(actual[row].at(column)), wanted(column),
                    1e-3 * gain * std::max(1.0, std::abs(wanted(column))));
      } else if (!text.empty()) {
        EXPECT_EQ(actual[row].at(column), text);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Jobs, WorkedValues, ::testing::Values("eap", "pythia", "edges", "nodes", "metrics"),
                         [](const auto& job) { return job.param; });

}  // namespace
}  // namespace circuitsweep::testing
