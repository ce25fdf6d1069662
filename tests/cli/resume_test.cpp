#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;

class Resume : public Program {
 protected:
  Resume() {
    write("job.yaml", R"(
models: [gpt2, llama]
datasets: {name: pairs, path: pairs.jsonl}
sizes: [20, 50%]
interventions: [patching, mean]
seeds: [0, 1, 2, 3, 4, 5]
examples: {discover: 140, evaluate: 150}
)");
  }

  // Starts the job and holds it still, with SIGSTOP, once it has stored something.
  Process start_and_pause(const Words& arguments) {
    const Process process = start(arguments);
    const auto has_stored = [&] {
      return !files("out/store/parts").empty() || !files("out/store/scores").empty();
    };
    for (int waited = 0; waited < 60'000 && !has_stored(); ++waited)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ::kill(process.id, SIGSTOP);
    return process;
  }

  void expect_as_uninterrupted() {
    ASSERT_THAT(run("whole"), Exits(0, ""));
    EXPECT_EQ(tables("out"), tables("whole"));
  }
};

TEST_F(Resume, AfterASignalAKillAndTheDeadline) {
  EXPECT_THAT(run("out", {"--ranks", "2"}, {"SLURM_JOB_END_TIME=1"}), Exits(75, "resumes"));
  const Process asked = start_and_pause({"run", "job.yaml", "--out", "out"});
  EXPECT_THAT(call({"status", "out"}), Exits(0, "running"));
  EXPECT_THAT(run("out"), Exits(2, "another run"));
  ::kill(asked.id, SIGTERM);
  ::kill(asked.id, SIGCONT);
  EXPECT_THAT(finish(asked), Exits(75, "resumes"));
  EXPECT_THAT(call({"status", "out"}), Exits(0, "stopped"));

  const Process killed = start({"run", "job.yaml", "--out", "out"});
  for (int waited = 0; waited < 60'000 && !read(killed.log + ".err").contains("sweep:"); ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  ::kill(killed.id, SIGKILL);
  EXPECT_EQ(finish(killed).code, 128 + SIGKILL);
  EXPECT_THAT(call({"status", "out"}), Exits(0, "ended before it was done"));
  EXPECT_FALSE(fs::exists(path("out/sweep.csv")));
  ASSERT_THAT(run("out", {"--ranks", "3"}), Exits(0, ""));
  expect_as_uninterrupted();
}

TEST_F(Resume, AnExtendedJobComputesOnlyWhatIsNew) {
  ASSERT_THAT(run("out", {"--set", "seeds=[4, 1]", "--set", "sizes=50%"}),
              Exits(0, "8 cells, 0 of them stored"));
  const auto written = fs::last_write_time(files("out/store/scores").front());
  const fs::path scores = files("out/store/scores").front();
  ASSERT_THAT(run("out"), Exits(0, "48 cells, 8 of them stored"));
  EXPECT_EQ(fs::last_write_time(scores), written);
  const Outcome again = run("out");
  EXPECT_THAT(again, Exits(0, "48 cells, 48 of them stored"));
  EXPECT_THAT(again.err, ::testing::Not(::testing::HasSubstr("units")));
  expect_as_uninterrupted();
}

TEST_F(Resume, DamagedResultsAreRecomputed) {
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string before = tables("out");
  fs::resize_file(files("out/store/scores").front(), 100);
  const std::string values = files("out/store/values").back();
  std::string bytes = read(values);
  bytes[bytes.size() / 2] ^= 1;
  write(values, bytes);
  ASSERT_THAT(run("out"), Exits(0, "damaged"));
  EXPECT_EQ(tables("out"), before);
}

TEST_F(Resume, AFolderIsNotOverwrittenByOtherInputs) {
  const Words small{"--set", "seeds=0"};
  ASSERT_THAT(run("out", small), Exits(0, ""));
  const std::string before = tables("out");
  EXPECT_THAT(run("out", {"--set", "dtype=bfloat16"}), Exits(2, "dtype"));
  EXPECT_THAT(run("out", {"--set", "circuits={name: eap-ig, method: eap-ig, steps: 2}"}),
              Exits(2, "settings"));
  std::vector<Pair> changed = pairs();
  for (Pair& pair : std::span(changed).first(20)) pair.clean.back() = pair.clean.back() == 5 ? 6 : 5;
  write_pairs("changed.jsonl", changed);
  EXPECT_THAT(run("out", {"--set", "datasets={name: pairs, path: changed.jsonl}"}), Exits(2, "tokens"));
  std::string weights = read("gpt2/model.safetensors");
  weights[weights.size() - 4] ^= 1;
  write("gpt2/model.safetensors", weights);
  EXPECT_THAT(run("out", small), Exits(2, "weights"));
  fs::remove_all(path("out/store"));
  EXPECT_THAT(run("out", small), Exits(2, "overwritten"));
  EXPECT_EQ(tables("out"), before);
}

TEST_F(Resume, ACellWithNoCircuitDoesNotReplaceAScoredOne) {
  write("job.yaml", "{models: gpt2, datasets: {path: pairs.jsonl}, circuits: eap, sizes: 9, examples: all}");
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::string before = tables("out");
  Words no_signal{"--set", "datasets.metric=kl", "--set", "datasets.metrics=logit_diff"};
  EXPECT_THAT(run("out", no_signal), Exits(2, "settings"));
  no_signal.insert(no_signal.end(), {"--set", "dtype=bfloat16"});
  EXPECT_THAT(run("out", no_signal), Exits(2, "dtype"));
  EXPECT_EQ(tables("out"), before);
}

TEST_F(Resume, OtherInputsAreRefusedBeforeAnyStage) {
  write("job.yaml", R"({models: gpt2, datasets: {path: pairs.jsonl, keep: correct}, sizes: 9,
                        examples: {discover: 10, evaluate: 20}})");
  ASSERT_THAT(run("out"), Exits(0, ""));
  const std::vector<fs::path> stored = files("out/store/values");
  EXPECT_THAT(run("out", {"--set", "dtype=bfloat16"}), Exits(2, "dtype"));
  EXPECT_THAT(run("out", {"--set", "examples.discover=30"}), Exits(2, "other discovery rows"));
  EXPECT_EQ(files("out/store/values"), stored);
}

TEST_F(Resume, AUsersOwnReportIsNotOverwritten) {
  for (const std::string kind : {"md", "html"}) {
    const std::string file = (fs::path(kind) / "report").replace_extension(kind);
    fs::create_directory(path(kind));
    write(file, "mine");
    EXPECT_THAT(run(kind), Exits(2, "overwritten"));
    EXPECT_EQ(read(file), "mine");
  }
}

TEST_F(Resume, ShardsFillOneFolderAndTheLastWritesTheTables) {
  const Process first = start({"run", "job.yaml", "--out", "out", "--shard", "0/3"}, {"OMP_NUM_THREADS=1"});
  EXPECT_THAT(run("out", {"--shard", "2/3"}, {"OMP_NUM_THREADS=1"}), Exits(0, "16 cells, 0 of them stored"));
  EXPECT_THAT(finish(first), Exits(0, "this shard is finished"));
  EXPECT_FALSE(fs::exists(path("out/sweep.csv")));
  EXPECT_THAT(call({"status", "out"}), Exits(0, "1 of 3 shards have not started"));
  ASSERT_THAT(run("out", {"--shard", "1/3"}), Exits(0, "95% interval"));
  expect_as_uninterrupted();
}

TEST_F(Resume, AfterWritesHaveFailed) {
  ASSERT_THAT(run("out", {"--set", "interventions=mean-positional"}, {"SLURM_JOB_END_TIME=1"}),
              Exits(75, "resumes"));  // It copies the data, which the limit below would not allow.
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{20'000, before.rlim_max};  // enough for scores, but not for means or activations
  ::setrlimit(RLIMIT_FSIZE, &small);
  const Process process = start({"run", "job.yaml", "--out", "out", "--set", "cache={path: cache}", "--set",
                                 "interventions=mean-positional"});
  ::setrlimit(RLIMIT_FSIZE, &before);
  const Outcome full = finish(process);
  EXPECT_THAT(full, Exits(1, "cannot write out/"));
  EXPECT_THAT(full, Exits(1, "goes on without"));
  EXPECT_TRUE(files("cache").empty());
  ASSERT_THAT(run("out"), Exits(0, ""));
  expect_as_uninterrupted();
}

}  // namespace
}  // namespace circuitsweep::testing
