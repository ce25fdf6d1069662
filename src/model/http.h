#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "model/hub.h"

namespace circuitsweep {

// What the hub says about a file. Headers that it did not send are empty.
struct HubResponse {
  long status = 0;         // 0: no complete response came
  std::string problem;     // empty on success; never holds a URL, which may be signed
  bool transient = false;  // the problem may pass
  std::string error_code;
  std::string commit;
  std::string etag;
  bool etag_is_sha256 = false;
  std::optional<std::uint64_t> size;
};

// Requests over one connection. Redirects are followed here, so that each hop decides about the token.
class HubConnection {
 public:
  // Takes a body's bytes, and their place in the file.
  using Sink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  explicit HubConnection(HubSettings settings);

  // Stops at the redirect to a file's storage, which describes the file. A `limit` of 0 is none.
  HubResponse head(const std::string& url, std::chrono::milliseconds limit = {});
  // A server that ignores `from` starts again at 0.
  HubResponse get(const std::string& url, std::uint64_t from, const Sink& sink);

 private:
  struct Transfer;
  HubResponse follow(std::string url, Transfer& transfer, std::chrono::milliseconds limit);
  void configure(const std::string& url, Transfer& transfer, std::chrono::milliseconds limit) const;

  HubSettings settings_;
  std::shared_ptr<void> curl_;
};

std::string percent_encoded(std::string_view text);

}  // namespace circuitsweep
