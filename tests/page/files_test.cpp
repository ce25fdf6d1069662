#include <array>
#include <cstdlib>
#include <format>

#include "base/text.h"
#include "circuit/select.h"
#include "cli/program.h"
#include "page/numbers.h"
#include "page/results_file.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kJob = R"job(
models: {name: "<i>m</i> & \"n\"", path: gpt2}
datasets:
  - {name: "=a|b", path: pairs.jsonl, metric: logit_diff, metrics: kl}
  - {name: "[c](d)", path: pairs.jsonl, role: control}
circuits:
  - {name: "</text><script>e</script>", method: eap, random_circuits: 3}
  - {name: plain, method: eap-ig}
  - {name: fixed, file: fixed.json, minimality: true}
levels: [edge, node]
sizes: [5, 50%]
interventions: [patching, restore]
seeds: [0, 1]
examples: {discover: 8, evaluate: 24}
)job";

// How often each element occurs. Every one must be closed, in order.
std::map<std::string, int> elements(const std::string& html) {
  std::map<std::string, int> counts;
  Words open;
  for (std::size_t at = html.find("<html"); at != std::string::npos; at = html.find('<', at + 1)) {
    const std::string tag = html.substr(at + 1, html.find('>', at) - at - 1);
    const std::string name = tag.substr(0, tag.find(' '));
    if (name.starts_with('/')) {
      EXPECT_EQ(open.at(open.size() - 1), name.substr(1));
      open.pop_back();
    } else {
      ++counts[name];
      if (!tag.ends_with('/')) open.push_back(name);
    }
  }
  EXPECT_TRUE(open.empty());
  return counts;
}

class Report : public Program {
 protected:
  Report() {
    write("job.yaml", kJob);
    write("fixed.json", R"({"nodes": ["a0.h1", "m0", "a2.h3"]})");
  }

  page::Runs runs(const std::string& folder) const { return page::read_runs(std::array{path(folder)}); }
};

TEST_F(Report, IsOneWellFormedFileInWhichNamesStayText) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string html = read("out/report.html");
  const std::map<std::string, int> counts = elements(html);
  EXPECT_EQ(counts.at("script"), 1);
  EXPECT_EQ(counts.at("svg"), counts.at("button"));
  for (const char* outside : {"<i>", " src=", "<link", "url(", "href=\"h", "\"nan", " nan"})
    EXPECT_EQ(html.find(outside), std::string::npos) << outside;
  EXPECT_THAT(html, AllOf(HasSubstr("&#60;i&#62;m&#60;/i&#62; &#38; &#34;n&#34; · =a|b"),
                          Not(HasSubstr(path("").string()))));
  std::size_t at = 0;
  for (const char* section : {"Verdicts", "Ranking of methods", "Faithfulness against size", "Overlap",
                              "Transfer", "Circuits and their examples"}) {
    at = html.find(std::format(">{}</h2>", section), at);
    EXPECT_NE(at, std::string::npos) << section;
  }

  const std::string markdown = read("out/report.md");
  EXPECT_THAT(markdown,
              AllOf(HasSubstr(R"(\<i\>m\</i\> \& "n" · =a\|b)"), HasSubstr(R"(\[c\](d))"),
                    HasSubstr("is the default"), HasSubstr("Minimality of fixed"), Not(HasSubstr("<svg"))));
  for (const CsvRow& row : rows("out/summary.csv")) {
    if (row.at("dataset") != "'=a|b") continue;
    const std::string interval =
        page::interval({0, std::stod(row.at("ci_low")), std::stod(row.at("ci_high"))});
    EXPECT_THAT(markdown, HasSubstr(interval));
    EXPECT_THAT(html, HasSubstr(interval));
  }
}

TEST_F(Report, DrawsTheCircuitsAndExamplesThatWereScored) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  const page::Runs stored = runs("out");
  ASSERT_FALSE(stored.front().rows<page::Row>().empty());
  for (const page::Row& row : stored.front().rows<page::Row>()) {
    ASSERT_EQ(page::cells_of(row).size(), 2);
    for (const SweepRow* cell : page::cells_of(row)) {
      const Circuit circuit = page::read_circuit(row, *cell).value().circuit;
      EXPECT_EQ(count_edges(circuit), cell->edges);
      EXPECT_EQ(count_nodes(circuit), cell->nodes);
    }
    const std::vector<double> raw = page::read_examples(row).raw;
    ASSERT_EQ(raw.size(), 48);
    EXPECT_NEAR(mean(raw), row.raw, 1e-6);
  }
}

TEST_F(Report, NeedsOnlyTheFolderAndSaysThatTheThresholdChanged) {
  ASSERT_THAT(run("out", {"--set", "threshold=0.9"}), Exits(0, ""));
  EXPECT_THAT(read("out/report.md"), HasSubstr("0.9, was stated before the first run"));
  ASSERT_THAT(run("out", {"--set", "threshold=0.4"}), Exits(0, ""));
  EXPECT_THAT(read("out/report.md"), HasSubstr("0.4, was changed after results existed"));
  for (const char* input : {"gpt2", "pairs.jsonl", "fixed.json", "out/store", "out/circuits"})
    fs::remove_all(path(input));
  ASSERT_THAT(call({"report", "out/", "--out", "again"}), Exits(0, "again/report.html"));
  EXPECT_EQ(read("again/report.html"), read("out/report.html"));

  write("out/results.h5", "cut short");
  EXPECT_THAT(call({"report", "out"}), Exits(2, "results.h5"));
  fs::remove(path("out/results.h5"));
  EXPECT_THAT(call({"report", "out"}), Exits(0, ""));
  const std::string summary = read("out/summary.csv");
  write("out/summary.csv", replace_all(summary, "<i>m</i>", "other"));
  EXPECT_THAT(call({"report", "out"}), Exits(2, "which manifest.json does not describe"));
  write("out/summary.csv", replace_all(summary, ",restore,", ",undo,"));
  EXPECT_THAT(call({"report", "out"}),
              AllOf(Exits(2, "summary.csv: row 2 has"), Exits(2, "under `intervention`")));
  write("out/summary.csv", "model\nm\n");
  EXPECT_THAT(call({"report", "out"}), Exits(2, "summary.csv: has no column `dataset`"));
  EXPECT_THAT(call({"report", "llama"}), Exits(2, "no manifest.json"));
}

TEST_F(Report, ShowsNeuronsInEverySection) {
  write("fixed.json", R"({"neurons": ["m0.n1", "m2.n3", "m2.n4"]})");
  write("job.yaml",
        "{models: gpt2, datasets: {name: d, path: pairs.jsonl, metric: logit_diff, metrics: kl}, "
        "circuits: [eap-ig, {name: fixed, file: fixed.json}], levels: neuron, sizes: [5, 50%], "
        "examples: {discover: 8, evaluate: 24}}");
  ASSERT_THAT(run("out"), Exits(0, ""));
  EXPECT_THAT(read("out/report.html"),
              AllOf(HasSubstr("3 neurons in 2 MLPs"), HasSubstr("size, as a share of all neurons"),
                    HasSubstr("Jaccard index of neurons"), HasSubstr("It holds m0.n1, m2.n3, m2.n4."),
                    HasSubstr("The strongest "), Not(HasSubstr("\"nan"))));
}

TEST_F(Report, ShowsAFolderOfMapsAlone) {
  write("job.yaml",
        "{models: [gpt2, llama], datasets: {name: d, path: pairs.jsonl}, circuits: [], examples: all, "
        "maps: [residual, attention, mlp, heads, heads-by-position, queries, keys, values]}");
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string html = read("out/report.html");
  EXPECT_EQ(elements(html).at("svg"), 16);
  EXPECT_THAT(html, AllOf(HasSubstr("2 models, 1 dataset and 8 patching maps"), Not(HasSubstr("Verdicts"))));
  for (const CsvRow& row : rows("out/maps.csv")) {
    if (row.at("map") != "heads") continue;
    const Estimate score{std::stod(row.at("score")), std::stod(row.at("ci_low")),
                         std::stod(row.at("ci_high"))};
    EXPECT_THAT(html, HasSubstr(std::format("layer {}, head {}: {}", row.at("layer"), row.at("head"),
                                            page::with_interval(score))));
  }
  EXPECT_THAT(read("out/report.md"), HasSubstr("| **heads-by-position** | llama | layer "));
}

// Two methods in two folders must be compared as they are in one.
TEST_F(Report, JoinsFoldersAndKeepsApartWhatTheyCallByOneName) {
  write("job.yaml",
        "{models: gpt2, datasets: {name: d, path: pairs.jsonl, metric: logit_diff, metrics: kl}, "
        "circuits: [eap, eap-ig], sizes: [40, 50%], "
        "seeds: [0, 1], examples: {discover: 8, evaluate: 24}}");
  ASSERT_THAT(run("both"), Exits(0, ""));
  ASSERT_THAT(run("first", {"--set", "circuits=eap"}), Exits(0, ""));
  ASSERT_THAT(run("second", {"--set", "circuits=eap-ig"}), Exits(0, ""));
  ASSERT_THAT(call({"report", "first", "second"}), Exits(0, "out/report/report.html"));
  const auto overlap = [](const std::string& html) {
    const std::size_t start = html.find(">Overlap</h2>");
    return html.substr(start, html.find("<h2", start) - start);
  };
  EXPECT_EQ(overlap(read("out/report/report.html")), overlap(read("both/report.html")));
  EXPECT_THAT(read("out/report/report.md"), AllOf(HasSubstr("| **eap** | "), HasSubstr("Mean rank")));

  ASSERT_THAT(call({"report", "first", "both"}), Exits(0, ""));
  EXPECT_THAT(read("out/report/report.md"),
              AllOf(HasSubstr("**eap (first)**"), HasSubstr("**eap (both)**"), HasSubstr("**eap-ig**")));
  ASSERT_THAT(run("other", {"--set", "models={name: gpt2, path: llama}"}), Exits(0, ""));
  ASSERT_THAT(call({"report", "both", "other"}), Exits(0, ""));
  EXPECT_THAT(read("out/report/report.md"),
              AllOf(HasSubstr("gpt2 (other) · d"), Not(HasSubstr("eap (both)"))));
}

TEST_F(Report, SavesEveryPlotAsSvgInChromium) {
  const auto shell = [&](const std::string& command) {
    write("command.sh", "cd \"$(dirname \"$0\")\" && " + command);
    const std::string line = std::format("sh {:?}", path("command.sh").string());
    return std::system(line.c_str());  // NOLINT(bugprone-command-processor)
  };
  if (shell("command -v chromium") != 0) {
    ASSERT_EQ(environment_variable("CIRCUITSWEEP_NO_SKIPS"), "") << "chromium is not installed";
    GTEST_SKIP() << "chromium is not installed";
  }
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string html = read("out/report.html");
  fs::copy(source_path("tests/page/save_all.js"), path("save_all.js"));
  write("page.html", replace_all(html, "</body>", "<script>" + read("save_all.js") + "</script></body>"));
  ASSERT_EQ(shell("chromium --headless --no-sandbox --disable-gpu --disable-background-networking "
                  "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile --dump-dom page.html "
                  ">shown.html 2>errors"),
            0)
      << read("errors");
  EXPECT_THAT(read("shown.html").substr(0, 1000),
              HasSubstr(std::format("<title>{} saved, 2 scripts</title>", elements(html).at("svg"))));
}

}  // namespace
}  // namespace circuitsweep::testing
