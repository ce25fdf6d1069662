// Whole jobs on several emulated GPUs.

#include "base/json.h"
#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

class EmulatedGpus : public Program {
 protected:
  EmulatedGpus() {
    write("job.yaml", R"(
device: cuda
models: [gpt2, llama]
datasets: {name: pairs, path: pairs.jsonl, metrics: [logit_diff, kl]}
circuits: [eap]
sizes: [10%, 50%]
interventions: [patching, mean-positional]
examples: {discover: 4, evaluate: 6}
seeds: [0, 1]
)");
  }

  Outcome run_on(int gpus, const std::string& out, Words environment = {}) {
    environment.append_range(Words{"EMULATED_GPUS=" + std::to_string(gpus), "CUDA_VISIBLE_DEVICES=0,1,2,3"});
    return run(out, {"--ranks", std::to_string(gpus)}, environment);
  }
};

TEST_F(EmulatedGpus, OneTwoAndFourGiveTheSameBytes) {
  for (const int gpus : {1, 2, 4}) {
    const std::string out = std::to_string(gpus);
    ASSERT_THAT(run_on(gpus, out), Exits(0, ""));
    EXPECT_EQ(Json::parse(read(out + "/manifest.json"))["hardware"]["gpus"].size(), gpus);
    EXPECT_EQ(tables(out), tables("1"));
  }
}

TEST_F(EmulatedGpus, AFailedPeerEndsTheJobAndTheSameCommandFinishesIt) {
  const std::string when = "EMULATED_FAULT_AT=5";  // after the self-check
  EXPECT_THAT(run_on(2, "out", {"EMULATED_FAULT=nccl-error", when}), Exits(1, "NCCL: remote process exited"));
  EXPECT_THAT(run_on(2, "out", {"EMULATED_FAULT=dead-peer", when}), Exits(1, "signal 9"));
  EXPECT_FALSE(std::filesystem::exists(path("out/sweep.csv")));
  ASSERT_THAT(run_on(2, "out"), Exits(0, ""));
  ASSERT_THAT(run_on(1, "fresh"), Exits(0, ""));
  EXPECT_EQ(tables("out"), tables("fresh"));
}

}  // namespace
}  // namespace circuitsweep::testing
