// Whole jobs on GPUs. They are as small as they can be, because the emulation is slow.

#include <cstdlib>

#include "base/json.h"
#include "base/text.h"
#include "circuitsweep/device.h"
#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

class GpuJob : public Program {
 protected:
  GpuJob() {
    write_pairs("pairs.jsonl", random_pairs({.count = 5, .max_length = 5, .groups = 1}));
    write("job.yaml", R"(
device: cuda
models: [gpt2, llama]
datasets: {name: pairs, path: pairs.jsonl, metrics: [logit_diff, kl]}
circuits: [eap]
sizes: [10%, 50%]
interventions: [patching, mean-positional]
examples: {discover: 2, evaluate: 3}
)");
  }
};

// This also runs on real cards, so it sets none of the emulation's variables.
TEST_F(GpuJob, CudaAgreesWithTheCpuAndWithItself) {
  if (visible_gpus().empty()) GTEST_SKIP() << "no GPU";
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const Words gpu{std::string("CUDA_VISIBLE_DEVICES=") + (visible != nullptr ? visible : "0")};
  // On so few pairs, a score of logit_diff can divide by almost nothing, which magnifies rounding.
  const Words settings{"--set", "cache={path: cache, on_gpu: true}", "--set", "datasets.metrics=[kl]"};
  ASSERT_THAT(run("cold", settings, gpu), Exits(0, " 0 read"));
  ASSERT_THAT(run("warm", settings, gpu), Exits(0, " 0 computed"));
  EXPECT_EQ(tables("warm"), tables("cold"));
  EXPECT_EQ(Json::parse(read("cold/manifest.json"))["hardware"]["gpus"][0]["name"],
            visible_gpus().front().name);
  // These two see no GPU.
  EXPECT_THAT(call({"verify", "cold"}), Exits(2, "only with a --tolerance"));
  EXPECT_THAT(call({"verify", "cold", "--tolerance", "1e-3"}), Exits(0, "cells agree"));
}

class EmulatedGpus : public GpuJob {
 protected:
  Outcome run_on(int gpus, const std::string& out, Words environment = {}) {
    environment.append_range(Words{"EMULATED_GPUS=" + std::to_string(gpus), "CUDA_VISIBLE_DEVICES=0,1,2,3"});
    return run(out, gpus == 1 ? Words() : Words{"--ranks", std::to_string(gpus)}, environment);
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
  write("job.yaml", replace_all(read("job.yaml"), "[gpt2, llama]", "llama"));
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
