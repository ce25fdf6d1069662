#include <format>
#include <ranges>

#include "base/text.h"
#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;

// 83ff094 wrote `old`, `studies` and exported.json in folder-83ff094, and they must never be regenerated.
// Some files are left out for their size, and the manifests' host, processor and folder were made "example".
class OldFolder : public Program {
 protected:
  OldFolder() {
    fs::copy(source_path("tests/cli/folder-83ff094"), path(""),
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    write("old/manifest.json", replace_all(read("old/manifest.json"), "/example/", path("").string()));
  }

  // The rows of a folder's tables, without what the present rules for verdicts and areas add or change.
  std::vector<CsvRow> measurements(const std::string& out) const {
    std::vector<CsvRow> all;
    for (const char* table : {"sweep", "summary", "curves", "baselines", "minimality", "differences",
                              "stability", "overlap", "transfer"}) {
      for (CsvRow row : rows(std::format("{}/{}.csv", out, table))) {
        for (const std::string end : {"", "_low", "_high"}) {
          if (row.contains("area" + end)) row["cpr" + end] = row.extract("area" + end).mapped();
          if (row.contains("distance" + end)) row["cmd" + end] = row.extract("distance" + end).mapped();
        }
        for (const char* column : {"verdict", "band", "capable", "note", "row_error", "distinct",
                                   "above_chance", "dtype", "neurons", "needed", "better"})
          row.erase(column);
        if (row.contains("shared")) row.erase("p_value");
        // Intervals on so few pairs are wider now.
        std::erase_if(row, [](const auto& field) {
          return field.first.ends_with("_low") || field.first.ends_with("_high");
        });
        all.push_back(std::move(row));
      }
    }
    return all;
  }

  // Those of old/ that no correction changes, and that compare with no cell that one does.
  std::vector<CsvRow> uncorrected_measurements() const {
    std::vector<CsvRow> all = measurements("old");
    std::erase_if(all, [](const CsvRow& row) {
      return std::ranges::any_of(row, [](const auto& field) {
        const auto& [column, value] = field;
        return (column == "intervention" && value == "mean") || value == "eap" || value == "imported" ||
               value == "smallest";
      });
    });
    return all;
  }
};

TEST_F(OldFolder, Opens) {
  EXPECT_THAT(call({"status", "old"}), Exits(0, "state     complete;"));
  EXPECT_THAT(call({"status", "old"}), Exits(0, "cells     20, of which"));

  ASSERT_THAT(call({"report", "old"}), Exits(0, "old/report.html"));
  for (const char* circuit : {"eap-ig", "exact", "magnitude", "imported", "listed"})
    EXPECT_THAT(read("old/report.md"), ::testing::HasSubstr(circuit));

  EXPECT_EQ(call({"export", "old", "circuit=eap-ig", "level=edge", "size=50%"}).out, read("exported.json"));
  EXPECT_THAT(call({"verify", "old", "--tolerance", "1e-3"}), Exits(0, "all 20 cells agree"));
}

TEST_F(OldFolder, ResumesAndComputesOnlyItsOutdatedCellsAnew) {
  const std::vector<CsvRow> before = uncorrected_measurements();
  const std::vector<fs::path> values = files("old/store/values");
  for (const fs::path& file : files("old")) {
    if (file.extension() == ".csv") fs::remove(file);
  }
  const Outcome first = run("old");
  ASSERT_THAT(first, Exits(0, "20 cells, 6 of them stored already"));
  EXPECT_THAT(first, Exits(0, "computed anew, because their means included the rows that they ablate"));
  EXPECT_THAT(first, Exits(0, "their score file does not list were ranked: 2"));
  EXPECT_THAT(first,
              Exits(0, "circuit=eap level=edge ranking=absolute size=50% seed=0 intervention=patching"));
  EXPECT_EQ(uncorrected_measurements(), before);
  EXPECT_THAT(files("old/store/values"), ::testing::IsSupersetOf(values));

  const Outcome second = run("old");
  ASSERT_THAT(second, Exits(0, "20 cells, 20 of them stored already"));
  EXPECT_THAT(second.err, ::testing::Not(::testing::ContainsRegex("units|anew")));
  EXPECT_THAT(call({"verify", "old", "--tolerance", "1e-3"}), Exits(0, "all 20 cells agree"));
}

TEST_F(OldFolder, GivesTheSameNumbersForSeveralSeedsAndAControl) {
  const auto details = [&] {  // the report's lines about single tests
    Words lines(std::from_range, read("studies/report.md") | std::views::split('\n') |
                                     std::views::transform(std::ranges::to<std::string>()));
    std::erase_if(lines, [](const std::string& line) {
      return !line.contains("(circuit only) |") && !line.contains("(necessity) |");
    });
    return lines;
  };
  fs::remove(path("studies/report.md"));
  ASSERT_THAT(call({"report", "studies"}), Exits(0, ""));
  const Words from_old_tables = details();
  EXPECT_THAT(from_old_tables, ::testing::Contains(::testing::HasSubstr("**no claim**")).Times(4));

  const std::vector<CsvRow> before = measurements("studies");
  ASSERT_THAT(call({"run", "studies.yaml", "--out", "studies"}),
              Exits(0, "16 cells, 16 of them stored already"));
  EXPECT_EQ(measurements("studies"), before);
  EXPECT_EQ(details(), from_old_tables);
}

TEST_F(OldFolder, IsExtendedButNotOverwritten) {
  EXPECT_THAT(run("old", {"--set", "circuits.eap-ig.steps=2"}), Exits(2, "other discovery rows or settings"));

  const std::vector<CsvRow> before = uncorrected_measurements();
  const fs::path scores = files("old/store/scores").front();
  const auto written = fs::last_write_time(scores);
  ASSERT_THAT(run("old", {"--set", "sizes=[50%, 20%]"}), Exits(0, "30 cells, 6 of them stored already"));
  EXPECT_THAT(measurements("old"), ::testing::IsSupersetOf(before));
  EXPECT_EQ(fs::last_write_time(scores), written);
}

}  // namespace
}  // namespace circuitsweep::testing
