#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "plan/labels.h"
#include "plan/plan.h"
#include "support/pair_lines.h"
#include "support/support.h"
#include "support/tiny.h"

namespace circuitsweep::testing {

using Settings = std::vector<std::string>;  // each is a --set KEY=VALUE

// Plans jobs in a new folder, which has two tiny models (gpt2, llama) and 140 pairs (pairs.jsonl).
class Planning : public ::testing::Test {
 protected:
  Planning() {
    for (const char* family : {"gpt2", "llama"}) std::filesystem::copy(tiny_folder(family), path(family));
    write("pairs.jsonl", as_json_lines(random_pairs({.count = 140})));
  }

  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }
  void write(const std::string& name, std::string_view bytes) const { folder_.write(name, bytes); }

  // The device is the CPU, unless a setting says otherwise.
  Plan plan_of(std::string_view job, Settings settings = {}) const {
    write("job.yaml", job);
    settings.insert(settings.begin(), "device=cpu");
    auto inputs =
        std::make_shared<Inputs>(read_inputs(read_job(path("job.yaml"), settings), path("job.yaml")));
    for (ModelFiles& model : inputs->models) {
      if (!std::filesystem::exists(model.location.folder / "tokenizer.json"))
        hash_weights(model);  // JobKeys' text model has no weights
    }
    read_needed_magnitudes(*inputs);
    return make_plan(inputs);
  }

  static Indices<Cell> all_cells(const Plan& plan) { return {std::from_range, plan.cells.indices()}; }

 private:
  TemporaryFolder folder_;
};

}  // namespace circuitsweep::testing
