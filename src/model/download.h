#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "model/http.h"

namespace circuitsweep {

// Repeats a request while its problem is transient, a few times, with growing pauses.
HubResponse with_retries(const HubSettings& hub, const std::function<HubResponse()>& request);

struct Download {
  std::string label;  // for progress and errors
  std::string url;
  HubResponse file;  // what a HEAD request said
  std::filesystem::path blob;
  std::filesystem::path lock;
};

// Makes `blob`, continuing from whatever an earlier attempt or process left beside it.
void download(const Download& job, HubConnection& connection, const HubSettings& hub);

}  // namespace circuitsweep
