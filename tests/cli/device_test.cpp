// Choosing a device, the self-check and `doctor`, on the emulated GPUs of tests/emulation.

#include <filesystem>
#include <format>
#include <ranges>

#include "base/json.h"
#include "base/text.h"
#include "cli/program.h"
#include "cluster/launch.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class OnCards : public Program {
 protected:
  OnCards() {
    write_pairs("pairs.jsonl", random_pairs({.count = 8, .max_length = 6}));
    write("job.yaml",
          "{models: gpt2, datasets: pairs.jsonl, circuits: eap, sizes: 20%, examples: {discover: 1, "
          "evaluate: 2}}");
  }

  void SetUp() override {
    if (!environment_variable("CIRCUITSWEEP_CUDA_LIBRARY").contains("emulated"))
      GTEST_SKIP() << "needs the emulated GPUs";
  }

  // The environment of a machine with this many GPUs, and then `more`.
  static Words gpus(int count, const Words& more = {}) {
    Words words{std::format("EMULATED_GPUS={}", count),
                "CUDA_VISIBLE_DEVICES=" + join(std::views::iota(0, count), ",")};
    words.append_range(more);
    return words;
  }

  // Starts two ranks that each see one GPU, as `srun --gpus-per-task=1` does. These words precede the
  // program.
  static Words one_gpu_a_task(const Words& more = {}) {
    Words words = gpus(2, more);
    words.insert(words.end(), {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=^tcp", mpirun_path(), "--allow-run-as-root",
                               "--oversubscribe", "-n", "2", "sh", "-c",
                               R"(CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK exec "$0" "$@")"});
    return words;
  }

  Json hardware(const std::string& out) const {
    return Json::parse(read(out + "/manifest.json"))["hardware"];
  }
};

const Words kTwoRanks{"--ranks", "2"};
const Words kCuda{"--set", "device=cuda"};
constexpr const char* kNearlyFull = "EMULATED_USED=79.8e9";
constexpr const char* kWithoutBFloat16 = "EMULATED_CAPABILITY=75";

TEST_F(OnCards, AutoUsesTheCpuOnlyWhereNoGpuWasAskedFor) {
  const std::map<std::string, std::string> reasons{{"EMULATED_CAPABILITY=61", "compute capability 6.1"},
                                                   {kNearlyFull, "and 200.0 MB are free"}};
  for (const auto& [setting, reason] : reasons) {
    EXPECT_THAT(run(setting, {}, gpus(1, {setting})), AllOf(Exits(0, "the CPU, because"), Exits(0, reason)));
    EXPECT_EQ(hardware(setting)["device"], "cpu");
    const auto is_refused = AllOf(Exits(2, reason), Exits(2, "`device: cpu`"));
    EXPECT_THAT(run("asked", kCuda, gpus(1, {setting})), is_refused);
    EXPECT_THAT(run("allocated", {}, gpus(1, {setting, "SLURM_JOB_GPUS=0"})), is_refused);
  }
}

TEST_F(OnCards, AnOlderOneTakesOnlyFloat32) {
  const Words bfloat16{"--set", "dtype=bfloat16"};
  EXPECT_THAT(run("free", bfloat16, gpus(1, {kWithoutBFloat16})),
              AllOf(Exits(0, "the CPU, because"), Exits(0, "`dtype: float32`")));
  EXPECT_THAT(run("allocated", bfloat16, gpus(1, {kWithoutBFloat16, "SLURM_JOB_GPUS=0"})),
              Exits(2, "bfloat16 needs 8.0; `dtype: float32`"));
}

TEST_F(OnCards, AMachineWithoutThemGetsNoAdvice) {
  EXPECT_THAT(run("plain").err, Not(HasSubstr("device:")));
  EXPECT_THAT(run("asked", kCuda), Exits(2, "asks for cuda"));
  EXPECT_THAT(run("declined", {"--set", "device=cpu"}, {"SLURM_JOB_GPUS=0,1"}), Exits(0, "the results are"));
  EXPECT_THAT(call({"plan", "job.yaml", "--set", "device=cuda"}), Exits(0, "an assumed GPU of 80"));
}

TEST_F(OnCards, AFolderKeepsItsKindOfDevice) {
  ASSERT_THAT(run("cpu", {}, gpus(1, {kNearlyFull})), Exits(0, "the CPU, because"));
  EXPECT_THAT(run("cpu", {}, gpus(1)), AllOf(Exits(0, "cpu was begun on it"), Exits(0, "1 of them stored")));
  EXPECT_THAT(run("cpu", {}, gpus(1, {"SLURM_JOB_GPUS=0"})), Exits(2, "was begun on the CPU"));

  ASSERT_THAT(run("gpu", {}, gpus(1)), AllOf(Exits(0, "(GPU 0 of "), Exits(0, "self-check passed")));
  EXPECT_THAT(run("gpu", {"--set", "sizes=[20%, 30%]"}, gpus(1, {kNearlyFull})), Exits(2, "are free"));
  EXPECT_THAT(run("gpu"), Exits(2, "gpu was begun on a GPU"));
  // With nothing to compute, the run needs no memory and makes no self-check.
  EXPECT_THAT(run("gpu", {}, gpus(1, {kNearlyFull, "EMULATED_FAULT=wrong-product"})),
              Exits(0, "1 of them stored"));
}

TEST_F(OnCards, ResultsDependNeitherOnTheMemoryNorOnHowRanksReachEachOther) {
  ASSERT_THAT(run("alone", {}, gpus(1)), Exits(0, ""));
  // NCCL's sums are wrong here, so these runs pass only if they keep away from it.
  const Words no_nccl{"EMULATED_FAULT=wrong-sum", "EMULATED_MEMORY=700e6"};
  ASSERT_THAT(run("shared", kTwoRanks, gpus(1, no_nccl)), Exits(0, "MPI, because some ranks share a GPU"));
  ASSERT_THAT(run("hidden", {}, one_gpu_a_task(no_nccl)), Exits(0, "MPI, because the ranks cannot see"));
  EXPECT_EQ(tables("shared"), tables("alone"));
  EXPECT_EQ(tables("hidden"), tables("alone"));
}

TEST_F(OnCards, RanksThatShareOneDivideItsMemory) {
  const Words small = gpus(1, {"EMULATED_MEMORY=500e6"});
  EXPECT_THAT(call({"plan", "job.yaml"}, small), Exits(0, "on a GPU with 500.0 MB"));
  EXPECT_THAT(call({"plan", "job.yaml", "--ranks", "2"}, small), Exits(0, "the CPU, because"));
  EXPECT_THAT(run("out", kTwoRanks, small), Exits(0, "250.0 MB are free for each of the 2 ranks"));
  EXPECT_EQ(hardware("out")["device"], "cpu");
}

TEST_F(OnCards, MixedKindsAreNamedOnceAndRecorded) {
  const Outcome outcome = run("out", kTwoRanks, gpus(2, {"EMULATED_CAPABILITY=75,90"}));
  ASSERT_THAT(outcome, Exits(0, "last bits"));
  EXPECT_EQ(outcome.err.find("last bits"), outcome.err.rfind("last bits"));
  const Json cards = hardware("out")["gpus"];
  EXPECT_EQ(cards[0]["capability"], "7.5");
  EXPECT_EQ(cards[1]["capability"], "9.0");
  EXPECT_EQ(cards[1]["cuda"], "13.0");
  EXPECT_THAT(cards.dump(), AllOf(Not(HasSubstr("uuid")), Not(HasSubstr("host"))));
}

TEST_F(OnCards, TheCacheIsNotUsedUnlessTheJobInsists) {
  EXPECT_THAT(call({"plan", "job.yaml", "--set", "cache={path: cache}"}, gpus(1)), Exits(0, "not used"));
  ASSERT_THAT(run("unused", {"--set", "cache={path: cache}"}, gpus(1)), Exits(0, "cache: not used"));
  EXPECT_THAT(files("cache"), IsEmpty());
}

TEST_F(OnCards, AFailedSelfCheckEndsTheJobBeforeItStoresAnything) {
  // bfloat16 has the wider tolerances.
  EXPECT_THAT(
      run("out", {"--ranks", "2", "--set", "dtype=bfloat16"}, gpus(2, {"EMULATED_FAULT=wrong-product"})),
      AllOf(Exits(1, "the self-check failed: on rank 1, "), Exits(1, "(GPU 1 of "),
            Exits(1, "the reference runs (stream) of a random gpt2 model")));
  EXPECT_THAT(run("out", kTwoRanks, gpus(2, {"EMULATED_FAULT=wrong-sum"})),
              Exits(1, "a sum over the ranks gave"));
  for (const char* folder : {"out/store/values", "out/store/scores", "out/store/parts"})
    EXPECT_THAT(files(folder), IsEmpty());
}

TEST_F(OnCards, EachArchitectureIsCheckedOnceInARun) {
  const Words settings{"--set", "models=[gpt2, {name: twin, path: gpt2}, llama]", "--set",
                       "datasets.keep=correct"};
  const Outcome outcome = run("out", settings, gpus(1));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("choosing rows"), HasSubstr("passed on 2 random models")));
  EXPECT_EQ(outcome.err.find("self-check"), outcome.err.rfind("self-check"));
}

// Each test has a folder of its own in place of Slurm's, so that no real srun is called.
class Doctor : public OnCards {
 protected:
  Outcome doctor(const Words& more, Words environment = {}) {
    Words arguments{"doctor", "job.yaml"};
    arguments.append_range(more);
    environment.insert(environment.begin(), "PATH=" + path("").string());
    return call(arguments, environment);
  }

  void write_srun(const std::string& on_list) const {
    write("srun",
          std::format("#!/bin/sh\nif [ $1 = --version ]; then echo slurm 25.05.1; else {}; fi\n", on_list));
    std::filesystem::permissions(path("srun"), std::filesystem::perms::owner_all);
  }
};

TEST_F(Doctor, FindsNoProblemOnALaptop) {
  const auto before = files("gpt2");
  const Outcome outcome = doctor({"--folder", "gpt2"}, {"EMULATED_DRIVER=0"});
  for (const char* text :
       {"Open MPI", "PMIx", "not installed", "they hold in", "takes the CPU", "no problems"})
    EXPECT_THAT(outcome, Exits(0, text));
  EXPECT_EQ(files("gpt2"), before);
  EXPECT_THAT(doctor({"--folder", "absent"}), Exits(2, "absent is not a folder"));
  EXPECT_THAT(doctor({"--folder", "/proc"}), Exits(1, "one that you can write to"));
}

TEST_F(Doctor, ReportsSlurm) {
  write_srun("echo 'MPI plugin types are...'; echo ' none'; echo ' pmix'");
  EXPECT_THAT(doctor({}), Exits(0, "slurm 25.05.1; `srun --mpi=list`: none, pmix\n"));
  write_srun("echo 'srun: pmi2' >&2");
  EXPECT_THAT(doctor({}), Exits(0, "srun has no PMIx"));
  write_srun("echo 'srun: fatal: no plugins' >&2; exit 1");
  EXPECT_THAT(doctor({}), Exits(1, "PROBLEM: srun fails (fatal: no plugins)"));
}

TEST_F(Doctor, GivesTheRemedyForAGpuThatCannotBeUsed) {
  EXPECT_THAT(doctor({}, gpus(1, {"EMULATED_DRIVER=12020"})), Exits(1, "CIRCUITSWEEP_CUDA=12"));
  EXPECT_THAT(doctor({}, gpus(1, {"EMULATED_CAPABILITY=61"})), Exits(1, "use a newer card"));
  EXPECT_THAT(doctor({}, {"SLURM_JOB_GPUS=0"}), Exits(1, "this Slurm job has GPUs"));
}

TEST_F(Doctor, ChecksAnOlderCardInFloat32) {
  EXPECT_THAT(doctor({"--set", "dtype=bfloat16"}, gpus(1, {kWithoutBFloat16})),
              AllOf(Exits(0, "bfloat16 needs 8.0"), Exits(0, "in float32 agrees")));
}

TEST_F(Doctor, ChecksEveryCardAndTheTransfers) {
  EXPECT_THAT(doctor({}, gpus(2, {"EMULATED_FAULT=wrong-product", "EMULATED_USED=30e9"})),
              AllOf(Exits(1, "compute capability 9.0, 50.0 GB free of 80.0 GB"),
                    Exits(1, "agrees with the CPU"), Exits(1, "(GPU 1 of "), Exits(1, "\n1 problem\n")));
  EXPECT_THAT(doctor(kTwoRanks, gpus(2)), AllOf(Exits(0, "right, through NCCL"), Exits(0, "rank 1 has")));
  EXPECT_THAT(doctor(kTwoRanks, gpus(2, {"EMULATED_FAULT=wrong-sum"})), Exits(1, "NCCL_DEBUG"));
}

TEST_F(Doctor, RaisesNoFalseAlarmForAnyFamilyOrPrecision) {
  Words models;
  for (const std::string_view family : kTinyFamilies) {
    for (const char* dtype : {"float32", "bfloat16"})
      models.push_back(std::format("{{name: {0}-{1}, dtype: {1}, path: '{2}'}}", family, dtype,
                                   tiny_folder(family).string()));
  }
  const Outcome outcome = doctor({"--set", std::format("models=[{}]", join(models, ", "))}, gpus(1));
  EXPECT_THAT(outcome, Exits(0, "no problems"));
  EXPECT_EQ(std::ranges::distance(std::views::split(outcome.out, std::string_view("agrees"))),
            models.size() + 1);
}

}  // namespace
}  // namespace circuitsweep::testing
