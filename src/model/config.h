#pragma once

#include <filesystem>
#include <string_view>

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

inline constexpr std::string_view kAdapterConfig = "adapter_config.json";

// `model` names the folder or hub model that has the adapter's `file`.
[[noreturn]] void refuse_adapter(std::string_view model, std::string_view file);

// Also refuses a folder that holds an adapter, whose weights would otherwise be passed over.
Config read_config(const std::filesystem::path& file);

}  // namespace circuitsweep
