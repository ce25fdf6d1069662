#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "model/http.h"

namespace circuitsweep {

// Repeats a request up to four times, with growing pauses, while its problem is transient.
HubResponse with_retries(const HubSettings& hub, const std::function<HubResponse()>& request);

struct Download {
  std::string label;  // Names the file in progress lines and errors.
  std::string url;
  HubResponse file;  // The answer to a HEAD request for the file.
  std::filesystem::path blob;
  std::filesystem::path lock;
};

// Downloads `job.blob`, continuing from the partial file of any earlier attempt or process.
void download(const Download& job, HubConnection& connection, const HubSettings& hub);

}  // namespace circuitsweep
