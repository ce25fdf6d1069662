#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "model/hub.h"

namespace circuitsweep {

// What the hub says about a file. A field is empty if the hub did not send its header.
struct HubResponse {
  long status = 0;         // 0 if no complete response came.
  std::string problem;     // Empty on success. It never holds a URL, which may be signed.
  bool transient = false;  // The problem may pass, so the request is worth repeating.
  std::string error_code;
  std::string commit;
  std::string etag;
  bool etag_is_sha256 = false;
  std::optional<std::uint64_t> size;
};

// Makes requests over one connection, and follows redirects itself to decide which hosts get the token.
class HubConnection {
 public:
  // Receives the next bytes of a body, and their offset in the file.
  using Sink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  explicit HubConnection(HubSettings settings);

  // Stops at the redirect to a file's storage, whose headers describe the file. A `limit` of 0 is ignored.
  HubResponse head(const std::string& url, std::chrono::milliseconds limit = {});
  // Asks for the bytes from the offset `from` on. A server that ignores the offset starts again at 0.
  HubResponse get(const std::string& url, std::uint64_t from, const Sink& sink);

 private:
  struct Transfer;
  HubResponse follow(std::string url, Transfer& transfer, std::chrono::milliseconds limit);
  void configure(const std::string& url, Transfer& transfer, std::chrono::milliseconds limit) const;

  HubSettings settings_;
  std::shared_ptr<void> curl_;
};

std::string percent_encoded(std::string_view text);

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
