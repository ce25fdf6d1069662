#include <sys/resource.h>

#include <format>
#include <ranges>

#include "base/text.h"
#include "cli/program.h"

// The limits of docs/limits.md, through the program.
namespace circuitsweep::testing {
namespace {
namespace fs = std::filesystem;

constexpr std::uintmax_t kMiB = 1 << 20;

std::string repeated(const std::string& text, std::size_t times) {
  std::string result;
  for (std::size_t i = 0; i < times; ++i) result += text;
  return result;
}

class Limits : public Program {
 protected:
  Limits() {
    ::unsetenv("CIRCUITSWEEP_CUDA_LIBRARY");  // The emulated GPU reserves more memory than these tests allow.
    // The program inherits these: where it tries to hold a large input, it fails with another exit code.
    for (const auto& [resource, most] : {std::pair(RLIMIT_DATA, 1024 * kMiB), {RLIMIT_CPU, 120}}) {
      const rlimit limit{most, most};
      EXPECT_EQ(::setrlimit(resource, &limit), 0);
    }
    write("text.csv", "clean,corrupted,correct,incorrect\na b,c b, d, e\n");
  }

  Outcome plan(const std::string& job) {
    write("job.yaml", job);
    return call({"plan", "job.yaml"}, {"OMP_NUM_THREADS=1"});
  }
  Outcome plan_with(const std::string& more, const std::string& dataset = "pairs.jsonl") {
    return plan(std::format("models: gpt2\ndatasets: {}\nexamples: all\n{}", dataset, more));
  }
  void write_sparse(const std::string& name, std::uintmax_t bytes, const std::string& start = "") {
    write(name, start);
    fs::resize_file(path(name), bytes);
  }
};

TEST_F(Limits, OfAJob) {
  EXPECT_THAT(plan_with(""), Exits(0, "cells"));
  EXPECT_THAT(plan_with("#" + std::string(kMiB, ' ')), Exits(2, "limit of 1048576 bytes"));
  EXPECT_THAT(plan_with("seeds: " + repeated("[", 400) + repeated("]", 400)), Exits(2, "limit of 16"));
  EXPECT_THAT(plan_with("seeds: " + repeated("[", 500'000)), Exits(2, "job.yaml"));
  std::string aliases = "a0: &a0 [1]\n";
  for (int level = 1; level < 12; ++level)
    aliases += std::format("a{0}: &a{0} [{1}1]\n", level, repeated(std::format("*a{}, ", level - 1), 20));
  EXPECT_THAT(plan_with(aliases), Exits(2, "limit of 1000000 values"));
  EXPECT_THAT(plan_with(std::format("seeds: [{0}]\nsizes: [{0}]", join(std::views::iota(0, 4000), ","))),
              Exits(2, "limit of 10000000 cells"));
}

TEST_F(Limits, OfData) {
  write_sparse("large.csv", 1025 * kMiB);
  EXPECT_THAT(plan_with("", "large.csv"), Exits(2, "limit of 1073741824 bytes"));
  write("deep.jsonl", R"({"clean": )" + repeated("[", 1'000'000));
  EXPECT_THAT(plan_with("", "deep.jsonl"), Exits(2, "limit of 64"));
  write("long.csv", "clean,corrupted,correct,incorrect\n" + repeated("a,b,c,d\n", 2'001'000));
  EXPECT_THAT(plan_with("", "long.csv"), Exits(2, "limit of 2000000"));
  write("long.jsonl", repeated("{\"clean\":\"a\",\"corrupted\":\"b\"}\n", 2'001'000));
  EXPECT_THAT(plan_with("", "long.jsonl"), Exits(2, "limit of 2000000"));
}

TEST_F(Limits, OfACircuitFile) {
  const std::string job = "circuits: {file: c.json}";
  write_sparse("c.json", 1025 * kMiB);
  EXPECT_THAT(plan_with(job), Exits(2, "limit of 1073741824 bytes"));
  write("c.json", R"({"cfg": )" + repeated("[", 1'000'000));
  EXPECT_THAT(plan_with(job), Exits(2, "limit of 64"));
  write("c.json", R"({"nodes": [)" + repeated(R"("m0",)", 4'200'000));
  EXPECT_THAT(plan_with(job), Exits(2, "limit of 4194304 names"));
}

TEST_F(Limits, OfAModel) {
  write_sparse("gpt2/tokenizer.json", 257 * kMiB);
  EXPECT_THAT(plan_with("", "text.csv"), Exits(2, "limit of 268435456 bytes"));
  write("gpt2/tokenizer.json", R"({"model": )" + repeated("[", 100'000) + repeated("]", 100'000) + "}");
  EXPECT_THAT(plan_with("", "text.csv"), Exits(2, "limit of 64"));
  write_sparse("gpt2/model.safetensors", 4096 * kMiB, "\xff\xff\xff\x7f");  // the header's length
  EXPECT_THAT(plan_with(""), Exits(2, "limit"));
  write("gpt2/config.json", R"({"model_type": "gpt2", "n_layer": 2000000000})");
  EXPECT_THAT(plan_with(""), Exits(2, "512"));
  write_sparse("gpt2/config.json", 5 * kMiB);
  EXPECT_THAT(plan_with(""), Exits(2, "limit of 4194304 bytes"));
}

}  // namespace
}  // namespace circuitsweep::testing
