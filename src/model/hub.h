#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

namespace circuitsweep {

struct HubSettings {
  std::string endpoint = "https://huggingface.co";
  std::filesystem::path cache;            // The layout is that of Python's huggingface_hub.
  std::string token;                      // Sent only to the endpoint's scheme, host and port.
  std::string token_source = "HF_TOKEN";  // The variable or file that the token came from, for messages.
  bool offline = false;
  std::string ca_file;  // If both are empty, the system's certificates are used.
  std::string ca_folder;

  // How long to wait for the request that asks whether a cached model is still current.
  std::chrono::milliseconds refresh_timeout{3'000};
  // How long to wait for the next bytes of a file that is not in the cache.
  std::chrono::milliseconds stall_timeout{30'000};
  std::chrono::milliseconds first_retry_delay{500};  // It doubles with each retry.
  // The most that the pauses which a server asks for may add up to, for one request. The hub counts requests
  // in windows of five minutes.
  std::chrono::seconds longest_pause{600};

  static HubSettings from_environment();  // Reads the variables that docs/models.md lists.
};

// Where a model's files are. For a model that is not from the hub, only `folder` is set.
struct ModelLocation {
  std::filesystem::path folder;
  std::string repository;  // The hub id, as the user typed it.
  std::string commit;      // The 40 digits of the commit that every file is taken from.
  std::string revision;    // The branch, tag or commit that the user named.
};

// `name` is a folder relative to `base` or, if there is no such folder, `ID[@REVISION]`. On return the folder
// holds config.json, and tokenizer.json and tokenizer_config.json if the model has them, so a job can be
// checked before weights are fetched. A cached model costs one request, or none if it is named by its commit.
// Throws InputError if the model does not exist, is refused, or is not cached while offline. Throws
// std::runtime_error if the network or the disk fails.
ModelLocation locate_model(std::string_view name, const std::filesystem::path& base,
                           const HubSettings& hub = HubSettings::from_environment());

// Adds the safetensors files to the model's folder. Makes no request if they are all there.
void fetch_weights(const ModelLocation& model, const HubSettings& hub = HubSettings::from_environment());

}  // namespace circuitsweep
