#include <cstdlib>

#include "base/json.h"
#include "circuitsweep/device.h"
#include "cli/program.h"

namespace circuitsweep::testing {
namespace {

class DeviceChoice : public Program {
 protected:
  DeviceChoice() {
    write("job.yaml", R"(
models: [gpt2, llama]
datasets: {name: pairs, path: pairs.jsonl, metrics: [logit_diff, kl]}
sizes: [10%, 50%]
interventions: [patching, mean-positional]
examples: {discover: 100, evaluate: 100}
)");
  }
};

TEST_F(DeviceChoice, NeverFallsBackToTheCpuUnasked) {
  EXPECT_THAT(run("asked", {"--set", "device=cuda"}), Exits(2, "asks for cuda"));
  EXPECT_THAT(run("allocated", {}, {"SLURM_JOB_GPUS=0,1"}), Exits(2, "this Slurm job has GPUs"));
  EXPECT_THAT(run("declined", {"--set", "device=cpu"}, {"SLURM_JOB_GPUS=0,1"}), Exits(0, "95% interval"));
  EXPECT_THAT(call({"plan", "job.yaml", "--set", "device=cuda"}), Exits(0, "on a GPU"));
}

TEST_F(DeviceChoice, CudaAgreesWithTheCpuAndWithItself) {
  if (visible_gpus().empty()) GTEST_SKIP() << "no GPU";
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const Words gpu{std::string("CUDA_VISIBLE_DEVICES=") + (visible != nullptr ? visible : "0")};
  ASSERT_THAT(run("cpu"), Exits(0, ""));
  ASSERT_THAT(run("cold", {"--set", "cache={path: cache}"}, gpu), Exits(0, ""));
  ASSERT_THAT(run("warm", {"--set", "cache={path: cache}"}, gpu), Exits(0, " 0 computed"));
  EXPECT_EQ(tables("warm"), tables("cold"));
  EXPECT_THAT(call({"compare", "cpu", "cold", "--tolerance", "1e-3"}), Exits(0, "cells agree"));
  const Json card = Json::parse(read("cold/manifest.json"))["hardware"]["gpus"][0];
  EXPECT_EQ(card["name"], visible_gpus().front().name);
  EXPECT_FALSE(card.contains("uuid"));
}

}  // namespace
}  // namespace circuitsweep::testing
