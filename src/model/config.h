#pragma once

#include <filesystem>

#include "circuitsweep/checkpoint.h"
#include "model/family.h"

namespace circuitsweep {

// The contents of config.json, including what is needed to find the weights.
struct Config {
  ModelConfig model;
  const Family* family = nullptr;
  bool attention_bias = false;
  bool mlp_bias = false;
};

Config read_config(const std::filesystem::path& file);

}  // namespace circuitsweep
