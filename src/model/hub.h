#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

namespace circuitsweep {

struct HubSettings {
  std::string endpoint = "https://huggingface.co";
  std::filesystem::path cache;  // laid out as Python's huggingface_hub lays it out
  std::string token;            // sent to the endpoint's own scheme, host and port, and nowhere else
  bool offline = false;
  std::string ca_file;    // empty: the system's certificates
  std::string ca_folder;  // likewise

  // The wait for the one request that asks whether a cached model is still current.
  std::chrono::milliseconds refresh_timeout{3'000};
  // The wait for the next bytes, where the cache cannot stand in.
  std::chrono::milliseconds stall_timeout{30'000};
  std::chrono::milliseconds first_retry_delay{500};  // doubled each time

  static HubSettings from_environment();  // HF_HOME, HF_TOKEN and the others of docs/models.md
};

// All but the folder are empty for a user's own folder.
struct ModelLocation {
  std::filesystem::path folder;
  std::string repository;  // the hub id as typed
  std::string commit;      // the 40 digits that every file is pinned to
  std::string revision;    // what named that commit: a branch, a tag or the commit itself
};

// `name` is a folder (relative to `base`) or, where there is no such folder, `ID[@REVISION]`. On return the
// folder holds config.json and whichever of tokenizer.json and tokenizer_config.json the model has, so a job
// can be checked before any weights are fetched. A cached model costs one request, or none when it is named
// by its commit. Throws InputError for a model that does not exist, is refused or is not cached while
// offline, and std::runtime_error when the network or the disk fails.
ModelLocation locate_model(std::string_view name, const std::filesystem::path& base,
                           const HubSettings& hub = HubSettings::from_environment());

// Completes the folder with the safetensors files. Makes no request where they are all there.
void fetch_weights(const ModelLocation& model, const HubSettings& hub = HubSettings::from_environment());

}  // namespace circuitsweep
