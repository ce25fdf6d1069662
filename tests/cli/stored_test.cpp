#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <csignal>
#include <format>

#include "base/files.h"
#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "circuit/files.h"
#include "cli/program.h"
#include "cluster/machine.h"
#include "results/folder.h"
#include "tables/csv.h"

// What becomes of users' files and of stored work.
namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Stored : public Program {
 protected:
  Stored() {
    write("job.yaml",
          "{models: gpt2, datasets: pairs.jsonl, circuits: [eap, {name: fixed, file: fixed.json}], sizes: 40,"
          " examples: {discover: 8, evaluate: 8}}");
    write("fixed.json", R"({"nodes": ["a0.h1", "m0"]})");
  }

  void copy(const fs::path& from, const fs::path& to) const {
    fs::create_directories(path(to).parent_path());
    fs::copy(path(from), path(to), fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  }

  // Moves the job and all that it reads into a new folder.
  void move_project_to(const fs::path& folder) const {
    fs::create_directories(path(folder));
    for (const char* name : {"job.yaml", "gpt2", "pairs.jsonl", "fixed.json"})
      fs::rename(path(name), path(folder / name));
  }

  void copy_old_folder(const fs::path& folder) const {
    copy(source_path("tests/cli/folder-83ff094"), folder);
  }

  void remove_column(const std::string& table, const std::string& column) const {
    std::vector<Fields> lines = read_table(path(table));
    const auto place = std::ranges::find(lines[0], column) - lines[0].begin();
    std::string text;
    for (Fields& line : lines) {
      line.erase(line.begin() + place);
      text += csv_line(line);
    }
    write(table, text);
  }

  void expect_nothing_private(const std::string& folder) const {
    for (const fs::path& file : files(folder)) {
      EXPECT_FALSE(read(file).contains(path("").parent_path().string())) << file;
      EXPECT_FALSE(read(file).contains('"' + host_name() + '"')) << file;
    }
  }
};

TEST_F(Stored, InitLeavesAUsersSchemaAndLinks) {
  write("job.schema.json", "mine");
  EXPECT_THAT(call({"init", "new.yaml"}), Exits(0, "left the job.schema.json"));
  EXPECT_EQ(read("job.schema.json"), "mine");
  fs::create_directory(path("linked"));
  fs::create_symlink("nowhere", path("linked/job.schema.json"));
  EXPECT_THAT(call({"init", "linked/job.yaml"}), Exits(0, "wrote"));
  EXPECT_TRUE(fs::is_symlink(path("linked/job.schema.json")));
}

TEST_F(Stored, AReportReplacesOnlyAnUneditedReport) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  const Words report{"report", "out", "--out", "paper"};
  fs::create_directory(path("paper"));
  write("paper/report.md", "mine");
  EXPECT_THAT(call(report), Exits(2, "paper/report.md is not a report"));
  EXPECT_EQ(read("paper/report.md"), "mine");
  EXPECT_EQ(files("paper").size(), 1);

  fs::remove(path("paper/report.md"));
  fs::create_symlink("../out/report.md", path("paper/report.md"));
  EXPECT_THAT(call(report), Exits(2, "is a link"));
  fs::remove(path("paper/report.md"));
  for (int time = 0; time < 2; ++time) ASSERT_THAT(call(report), Exits(0, ""));
  EXPECT_EQ(files("paper").size(), 2);

  const std::string edited = read("paper/report.md") + "My remarks.\n";
  write("paper/report.md", edited);
  EXPECT_THAT(call(report), Exits(0, "kept in paper/earlier/1"));
  EXPECT_EQ(read("paper/earlier/1/report.md"), edited);
}

TEST_F(Stored, ExportWritesThroughALinkAndOverwritesOnlyWhenTold) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string circuit = call({"export", "out", "circuit=eap"}).out;
  fs::create_symlink("target.json", path("link.json"));
  for (int time = 0; time < 2; ++time)
    ASSERT_THAT(call({"export", "out", "circuit=eap", "--out", "link.json"}), Exits(0, ""));
  EXPECT_EQ(read("target.json"), circuit);

  write("target.json", "mine");
  for (const char* name : {"link.json", "target.json"})
    EXPECT_THAT(call({"export", "out", "circuit=eap", "--out", name}), Exits(2, "--force"));
  EXPECT_EQ(read("target.json"), "mine");
  ASSERT_THAT(call({"export", "out", "circuit=eap", "--out", "link.json", "--force"}), Exits(0, ""));
  EXPECT_EQ(read("target.json"), circuit);
  EXPECT_TRUE(fs::is_symlink(path("link.json")));
}

TEST_F(Stored, ARunKeepsWhatAUserPutInItsFolder) {
  fs::create_directories(path("shop/store"));
  write("shop/summary.csv", "mine");
  EXPECT_THAT(run("shop"), Exits(2, "overwritten"));

  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string edited = read("out/summary.csv") + "my row\n";
  write("out/summary.csv", edited);
  write("out/circuits/mine.json", "mine");
  write("out/report.md", "mine");
  ASSERT_THAT(run("out"),
              AllOf(Exits(0, "because summary.csv was edited"), Exits(0, "no report was written")));
  EXPECT_EQ(read("out/earlier/1/summary.csv"), edited);
  EXPECT_EQ(read("out/circuits/mine.json") + read("out/report.md"), "minemine");

  fs::rename(path("out/sweep.csv"), path("elsewhere.csv"));
  fs::create_symlink("../elsewhere.csv", path("out/sweep.csv"));
  EXPECT_THAT(run("out"), Exits(2, "sweep.csv is a link"));
  EXPECT_TRUE(fs::is_symlink(path("out/sweep.csv")));
}

TEST_F(Stored, NoCommandTakesTheFilesOfTwoRunsForOne) {
  ASSERT_THAT(run("first"), Exits(0, ""));
  ASSERT_THAT(run("second", {"--set", "seeds=1"}), Exits(0, ""));
  Words names{"sweep.csv", "summary.csv", "results.h5", "manifest.json"};
  Random random(1);
  for (std::size_t taken = 1; taken < names.size(); ++taken) {
    random.shuffle(names);
    copy("first", "mixed");
    for (const std::string& name : std::span(names).first(taken)) copy("second/" + name, "mixed/" + name);
    SCOPED_TRACE(join(std::span(names).first(taken), " "));
    EXPECT_THAT(call({"report", "mixed"}), Exits(2, "from another run"));
    // `export` reads no summary.csv, so it is right if its own three files are from one run.
    const std::string source =
        read("mixed/manifest.json") == read("first/manifest.json") ? "first" : "second";
    const Outcome exported = call({"export", "mixed", "circuit=eap"});
    if (read("mixed/sweep.csv") == read(source + "/sweep.csv") &&
        read("mixed/results.h5") == read(source + "/results.h5")) {
      EXPECT_EQ(exported.out, call({"export", source, "circuit=eap"}).out);
    } else {
      EXPECT_THAT(exported, Exits(2, "from another run"));
    }
    EXPECT_THAT(call({"compare", "mixed", "mixed"}), Exits(1, "from another run"));
    EXPECT_THAT(call({"verify", "mixed"}), Exits(1, "from another run"));
  }
}

TEST_F(Stored, AKillAmongTheOutputsLeavesOneRunOrNone) {
  const Words other{"--set", "seeds=1", "--set", "threshold=0.5"};
  ASSERT_THAT(run("whole", other), Exits(0, ""));
  ASSERT_THAT(run("out", {"--set", "threshold=0.9"}), Exits(0, ""));
  const std::string before = tables("out");

  // The first file that a run removes from the folder is one of the outputs that it replaces.
  pollfd removal{.fd = ::inotify_init1(IN_CLOEXEC), .events = POLLIN};
  for (const std::string_view report : output::kReports) fs::remove(path("out") / report);
  ASSERT_GE(::inotify_add_watch(removal.fd, path("out").c_str(), IN_DELETE), 0);
  Words command{"run", "job.yaml", "--out", "out"};
  command.append_range(other);
  const Process process = start(command);
  EXPECT_EQ(::poll(&removal, 1, 120'000), 1);
  ::kill(process.id, SIGKILL);
  ::close(removal.fd);
  finish(process);

  if (const Outcome report = call({"report", "out"}); report.code == 0) {
    EXPECT_EQ(tables("out"), tables("whole"));
  } else {
    EXPECT_THAT(report, Exits(2, "ended while it did"));
    EXPECT_THAT(call({"verify", "out"}), Exits(2, "ended while it did"));
  }
  ASSERT_THAT(call(command), Exits(0, "2 of them stored"));
  EXPECT_EQ(tables("out"), tables("whole"));
  EXPECT_EQ(tables("out/earlier/1"), before);
  EXPECT_FALSE(fs::exists(path("out/earlier/2")));
  EXPECT_EQ(Json::parse(read("out/manifest.json"))["first_threshold"]["value"], 0.9);
}

TEST_F(Stored, CompareAndVerifyNeedTheValues) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  for (const std::string column : {"raw", "score", "verdict"}) {
    copy("out", "cut");
    remove_column("cut/sweep.csv", column);
    const std::string message = std::format("cut/sweep.csv: has no column `{}`", column);
    EXPECT_THAT(call({"compare", "cut", "out"}), Exits(2, message));
    EXPECT_THAT(call({"compare", "out", "cut"}), Exits(2, message));
    EXPECT_THAT(call({"verify", "cut"}), Exits(2, message));
  }
  const Fields header = read_table(path("out/sweep.csv")).front();
  copy("out", "cut");
  remove_column("cut/sweep.csv", header.back());
  EXPECT_THAT(call({"compare", "out", "cut"}), AnyOf(Exits(1, "was edited"), Exits(2, "has no column")));
  write("cut/sweep.csv", csv_line(header));
  EXPECT_THAT(call({"compare", "cut", "cut"}), Exits(2, "has no cells"));
}

TEST_F(Stored, CellsThatLeaveTheTablesAreAnnouncedAndKept) {
  ASSERT_THAT(run("both", {"--set", "seeds=[0, 1]"}), Exits(0, ""));
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string first = tables("out");
  const std::string circuit = call({"export", "out", "circuit=eap"}).out;
  const std::string note = "2 cells of earlier jobs are not in the tables";
  ASSERT_THAT(run("out", {"--set", "seeds=1"}),
              AllOf(Exits(0, "leaves out 2 of their cells"), Exits(0, note)));
  EXPECT_THAT(call({"status", "out"}), Exits(0, note));
  ASSERT_EQ(files("out/circuits").size(), 1);
  EXPECT_THAT(files("out/circuits")[0].string(), HasSubstr("_seed1_"));

  EXPECT_EQ(tables("out/earlier/1"), first);
  EXPECT_EQ(files("out/earlier/1/circuits").size(), 1);
  EXPECT_EQ(call({"export", "out/earlier/1", "circuit=eap"}).out, circuit);
  EXPECT_THAT(call({"verify", "out/earlier/1"}), Exits(0, "all 2 cells agree"));
  write("all.csv", call({"gather", "out"}).out);
  EXPECT_THAT(rows("all.csv"), ::testing::UnorderedElementsAreArray(rows("both/sweep.csv")));

  const Outcome widened = run("out", {"--set", "seeds=[0, 1]"});
  EXPECT_THAT(widened, Exits(0, "4 cells, 4 of them stored"));
  EXPECT_THAT(widened.err, Not(HasSubstr("earlier")));
  EXPECT_EQ(tables("out"), tables("both"));
}

TEST_F(Stored, JobsThatTakeTurnsAreKeptOnceEach) {
  for (const char* seeds : {"seeds=0", "seeds=1", "seeds=0"})
    ASSERT_THAT(run("out", {"--set", seeds}), Exits(0, ""));
  EXPECT_THAT(run("out", {"--set", "seeds=1"}), Exits(0, "kept in out/earlier/1,"));
  EXPECT_FALSE(fs::exists(path("out/earlier/3")));
  fs::remove(path("out/earlier/2/results.h5"));
  EXPECT_THAT(run("out"), Exits(0, "kept in out/earlier/3,"));
}

TEST_F(Stored, SearchesAndStudiesThatLeaveTheTablesAreKept) {
  const auto run_with = [&](const std::string& circuit, const std::string& threshold) {
    return run("out", {"--set", "circuits=[" + circuit + ']', "--set", "threshold=" + threshold});
  };
  ASSERT_THAT(run_with("{method: eap, sizes: smallest}", "0.5"), Exits(0, ""));
  EXPECT_THAT(run_with("{method: eap, sizes: smallest}", "0.9"), Exits(0, "leaves out 1 of their cells"));
  write("all.csv", call({"gather", "out"}).out);
  Words thresholds;
  for (const CsvRow& row : rows("all.csv")) thresholds.push_back(row.at("threshold"));
  EXPECT_EQ(thresholds, (Words{"0.9", "0.5"}));

  ASSERT_THAT(run_with("{file: fixed.json, minimality: true, random_circuits: 2}", "0.9"), Exits(0, ""));
  EXPECT_THAT(run_with("{file: fixed.json, minimality: true}", "0.9"),
              Exits(0, "rows of their baselines.csv"));
  EXPECT_THAT(run_with("{file: fixed.json}", "0.9"), Exits(0, "rows of their minimality.csv"));
  EXPECT_THAT(run_with("{file: fixed.json}", "0.5").err, Not(HasSubstr("kept in")));
}

TEST_F(Stored, AJobThatReadsItsFoldersCircuitCanRunAgain) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  const fs::path found = files("out/circuits").at(0);
  const Words job{"--set", std::format("circuits=[{{scores: {}}}]", found.string())};
  ASSERT_THAT(run("out", job), Exits(0, "kept in out/earlier/1"));
  EXPECT_THAT(run("out", job), Exits(0, "1 of them stored"));
  EXPECT_FALSE(fs::exists(path("out/earlier/2")));
}

TEST_F(Stored, OtherLineEndsAreNoEdit) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string circuit = call({"export", "out", "circuit=eap"}).out;
  for (const fs::path& file : files("out")) {
    if (std::ranges::contains(Words{".csv", ".json", ".jsonl", ".md", ".html"}, file.extension().string()))
      write(file, replace_all(read(file), "\n", "\r\n"));
  }
  EXPECT_THAT(call({"verify", "out"}), Exits(0, "all 2 cells agree"));
  EXPECT_EQ(call({"export", "out", "circuit=eap"}).out, circuit);
  EXPECT_THAT(call({"report", "out"}), Exits(0, ""));
  EXPECT_FALSE(fs::exists(path("out/earlier")));
  EXPECT_THAT(run("out").err, Not(HasSubstr("the outputs that were here")));
}

TEST_F(Stored, AnEditedTableStopsOnlyTheCommandsThatUseIt) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  remove_column("out/summary.csv", "sd");
  EXPECT_THAT(call({"export", "out", "circuit=eap"}), Exits(0, "edges"));
  EXPECT_THAT(call({"gather", "out"}), Exits(0, "gpt2,pairs,eap"));
  EXPECT_THAT(call({"report", "out"}), Exits(2, "summary.csv: was edited"));
  write("out/sweep.csv", replace_all(read("out/sweep.csv"), ",40,", ",41,"));
  EXPECT_THAT(call({"export", "out", "circuit=eap"}), Exits(2, "sweep.csv: was edited"));
  EXPECT_THAT(call({"gather", "out"}), Exits(2, "sweep.csv: was edited"));
}

TEST_F(Stored, InputsAreCopiedOnceAndOpenly) {
  const std::string notice = "copied pairs.jsonl into out/inputs";
  ASSERT_THAT(run("out"), Exits(0, notice));
  const std::vector<fs::path> copies = files("out/inputs");
  write(temporary_name(copies.at(0)), "what a kill leaves of a copy");
  EXPECT_THAT(run("out").err, Not(HasSubstr(notice)));
  EXPECT_EQ(files("out/inputs"), copies);

  fs::remove_all(path("state"));
  const Outcome verified = call({"verify", "out"});
  EXPECT_THAT(verified, Exits(0, "all 2 cells agree"));
  EXPECT_THAT(verified.err, Not(HasSubstr("copied")));
  EXPECT_FALSE(fs::exists(path("state")));
}

TEST_F(Stored, ARunNeedsNoHome) {
  EXPECT_THAT(run("out", {}, {"XDG_STATE_HOME=", "HOME=" + path("absent").string()}), Exits(0, ""));
  EXPECT_FALSE(fs::exists(path("absent")));
  EXPECT_THAT(run("out", {}, {"XDG_STATE_HOME=" + path("job.yaml").string()}), Exits(0, ""));
}

TEST_F(Stored, ShardsThatRunTogetherCopyOnceAndKeepNothingAsEarlier) {
  const Words seeds{"--set", "seeds=[0, 1, 2]"};
  ASSERT_THAT(run("whole", seeds), Exits(0, ""));
  std::vector<Process> shards;
  for (const char* shard : {"0/3", "1/3", "2/3"})
    shards.push_back(start({"run", "job.yaml", "--out", "out", "--shard", shard, seeds[0], seeds[1]}));
  int copies = 0;
  for (const Process& shard : shards) {
    const Outcome outcome = finish(shard);
    EXPECT_THAT(outcome, Exits(0, ""));
    copies += static_cast<int>(outcome.err.contains("copied pairs.jsonl"));
  }
  EXPECT_EQ(copies, 1);
  EXPECT_THAT(call({"compare", "out", "whole"}), Exits(0, "all 6 cells agree"));
  EXPECT_FALSE(fs::exists(path("out/earlier")));
}

TEST_F(Stored, ExportNeedsOnlyTheFolder) {
  const ModelShape model{kGraph, read_json(path("gpt2/config.json"), 1 << 20)["n_embd"]};
  const Scores scores = random_scores(kGraph, 7);
  write_graph_json(path("scores.json"), model, &scores, nullptr);
  write("pairs.jsonl", replace_all(read("pairs.jsonl"), "}\n",
                                   R"(, "positions": {"end": 2}})"
                                   "\n"));
  write("placed.json", R"({"nodes": ["a0.h1@end", "m0"]})");
  const Words job{
      "--set",
      "circuits=[eap, magnitude, random, {scores: scores.json}, {file: fixed.json}, {file: placed.json}]",
      "--set", "seeds=3"};
  ASSERT_THAT(run("out", job), Exits(0, ""));
  copy("out", "sent");
  for (const char* name : {"out", "scores.json", "fixed.json", "sent/store", "sent/inputs", "sent/circuits"})
    fs::remove_all(path(name));
  fs::rename(path("gpt2"), path("hidden"));
  Words entries;
  for (const std::string name : {"eap", "magnitude", "random", "scores", "fixed"}) {
    ASSERT_THAT(call({"export", "sent", "circuit=" + name, "--out", name + ".json"}), Exits(0, ""));
    entries.push_back(std::format("{{file: {}.json}}", name));
  }
  EXPECT_THAT(call({"export", "sent", "circuit=placed"}), Exits(2, "named positions"));

  // Each exported circuit gives the value that its cell has.
  fs::rename(path("hidden"), path("gpt2"));
  ASSERT_THAT(run("again", {"--set", "circuits=[" + join(entries, ", ") + ']', "--set", "seeds=3"}),
              Exits(0, ""));
  for (const auto& [again, sent] : std::views::zip(rows("again/sweep.csv"), rows("sent/sweep.csv")))
    EXPECT_EQ(again.at("raw"), sent.at("raw")) << sent.at("circuit");
}

TEST_F(Stored, VerifyWorksAfterEditsAndMoves) {
  move_project_to("project");
  ASSERT_THAT(call({"run", "project/job.yaml", "--out", "project/out/job"}), Exits(0, ""));
  write("project/fixed.json", R"({"nodes": ["m1"]})");
  fs::remove(path("project/pairs.jsonl"));
  fs::rename(path("project/out"), path("moved"));
  EXPECT_THAT(call({"verify", "moved/job"}), Exits(0, "all 2 cells agree"));

  fs::rename(path("moved"), path("project/out"));
  fs::rename(path("project"), path("renamed"));
  EXPECT_THAT(call({"verify", "renamed/out/job"}), Exits(0, "all 2 cells agree"));

  fs::rename(path("renamed/out/job"), path("sent"));
  fs::rename(path("renamed/gpt2"), path("theirs"));
  EXPECT_THAT(call({"verify", "sent"}), Exits(2, "--model NAME=FOLDER"));
  EXPECT_THAT(call({"verify", "sent", "--model", "other=theirs"}), Exits(2, "no model named"));
  EXPECT_THAT(call({"verify", "sent", "--model", "gpt2=llama"}), Exits(1, "models/gpt2/weights"));
  EXPECT_THAT(call({"verify", "sent", "--model", "gpt2=theirs"}), Exits(0, "all 2 cells agree"));
}

TEST_F(Stored, AFolderNamesNoHostAndNoAbsolutePath) {
  copy("gpt2", "a/final");
  copy("llama", "b/final");
  write(
      "job.yaml",
      std::format(
          "{{models: [{0}gpt2, {0}a/final, {0}b/final], datasets: {0}pairs.jsonl, cache: {{path: {0}cache}},"
          " circuits: [eap, {{file: {0}fixed.json, models: {0}a/final}}], sizes: 40,"
          " examples: {{discover: 8, evaluate: 8}}, device: cpu}}",
          path("").string()));
  ASSERT_THAT(run("out"), Exits(0, ""));
  EXPECT_THAT(call({"fetch", "job.yaml", "--set", "models.b/final.name=other"}),
              Exits(0, "other  " + path("b/final").string()));
  expect_nothing_private("out");
  Words models;
  for (const CsvRow& row : rows("out/sweep.csv")) models.push_back(row.at("model"));
  EXPECT_EQ(models, (Words{"gpt2", "a/final", "a/final", "b/final"}));
  EXPECT_THAT(call({"verify", "out"}), Exits(0, "all 4 cells agree"));
}

// The manifests of these folders name files in /example, which does not exist.
TEST_F(Stored, AFolderOfTheFirstReleaseWorksAfterAMove) {
  copy_old_folder("renamed");
  fs::rename(path("gpt2"), path("renamed/gpt2"));
  EXPECT_EQ(call({"export", "renamed/old", "circuit=eap-ig", "level=edge", "size=50%"}).out,
            read("renamed/exported.json"));
  EXPECT_THAT(call({"compare", "renamed/old", "renamed/old"}), Exits(0, "all 20 cells agree"));
  EXPECT_THAT(call({"gather", "renamed/old"}), Exits(0, "magnitude"));
  fs::copy(path("llama"), path("renamed/llama"));
  EXPECT_THAT(call({"verify", "renamed/studies", "--tolerance", "1e-3"}), Exits(0, "all 16 cells agree"));
}

TEST_F(Stored, TheOutputsOfTheFirstReleaseAreKeptWithoutTheirPaths) {
  copy_old_folder("");
  const std::string before = tables("studies");
  write("studies/manifest.json", replace_all(read("studies/manifest.json"), "/example/", path("").string()));
  ASSERT_THAT(call({"run", "studies.yaml", "--out", "studies"}), Exits(0, "an earlier release wrote them"));
  EXPECT_EQ(tables("studies/earlier/1"), before);
  expect_nothing_private("studies");
  EXPECT_THAT(call({"compare", "studies", "studies/earlier/1"}), Exits(0, "all 16 cells agree"));
}

TEST_F(Stored, ADryRunNeedsNeitherWeightsNorCuda) {
  const std::string commit(40, 'a');
  copy("gpt2/config.json", std::format("hub/models--some--model/snapshots/{}/config.json", commit));
  const Words offline{"HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + path("hub").string()};
  const std::string model = "models=some/model@" + commit;
  EXPECT_THAT(call({"submit", "job.yaml", "--set", model, "--gpus=2", "--dry-run"}, offline),
              Exits(0, R"("--gpus-per-task=1", "--ntasks=2")"));
  EXPECT_THAT(call({"fetch", "job.yaml", "--set", model}, offline), Exits(2, "model.safetensors"));
  EXPECT_FALSE(fs::exists(path("out")));
}

}  // namespace
}  // namespace circuitsweep::testing
