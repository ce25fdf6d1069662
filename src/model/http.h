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

inline constexpr long kTooManyRequests = 429;

// What became of the user's token in a request.
enum class TokenUse {
  None,  // The user has no token.
  Sent,
  Rejected,  // The endpoint has called the token invalid, so the request went without it.
  Withheld,  // The endpoint redirected the request to another host, which does not get the token.
};

// What the hub says about a file. A field is empty if the hub did not send its header.
struct HubResponse {
  long status = 0;  // 0 if no complete response came.
  // Empty on success. It is fit for a terminal, and holds neither the token nor the URL, which may be signed.
  std::string problem;
  bool transient = false;        // The problem may pass, so the request is worth repeating.
  std::chrono::seconds pause{};  // How long the server asks to be left alone before that.
  TokenUse token = TokenUse::None;
  std::string error_code;
  std::string commit;
  std::string etag;
  bool etag_is_sha256 = false;
  std::optional<std::uint64_t> size;
};

// Makes requests over one connection, and follows redirects itself to decide which hosts get the token.
// Once the endpoint rejects the token, requests go without it, because a public model needs none.
class HubConnection {
 public:
  // Receives the next bytes of a body, and their offset in the file.
  using Sink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  explicit HubConnection(HubSettings settings);

  // Stops at the redirect to a file's storage, whose headers describe the file. A `limit` of 0 is ignored.
  HubResponse head(const std::string& url, std::chrono::milliseconds limit = {});
  // Asks for the bytes from the offset `from` on. A server that ignores the offset starts again at 0.
  HubResponse get(const std::string& url, std::uint64_t from, const Sink& sink);

  const std::string& token_problem() const { return token_problem_; }  // Empty unless the token was rejected.

 private:
  struct Transfer;
  HubResponse follow(std::string url, Transfer& transfer, std::chrono::milliseconds limit);
  TokenUse token_use(const std::string& url) const;
  HubResponse refused(HubResponse response, const std::string& url) const;
  void configure(const std::string& url, Transfer& transfer, std::chrono::milliseconds limit) const;

  HubSettings settings_;
  std::shared_ptr<void> curl_;
  std::string token_problem_;
};

std::string percent_encoded(std::string_view text);

// Repeats a request up to four times, with growing pauses, while its problem is transient. It also makes the
// pauses that the server asks for, but gives up at once if they would exceed `hub.longest_pause`.
HubResponse with_retries(const HubSettings& hub, const std::function<HubResponse()>& request);

struct Download {
  std::string label;  // Names the file in progress lines and errors.
  std::string url;
  HubResponse file;  // The answer to a HEAD request for the file.
  std::filesystem::path blob;
  std::filesystem::path lock;
};

// Downloads `job.blob`, continuing from the partial file of any earlier attempt or process.
// Returns the response that stopped the download, if one did. Throws if the bytes are wrong or cannot be
// written.
[[nodiscard]] std::optional<HubResponse> download(const Download& job, HubConnection& connection,
                                                  const HubSettings& hub);

}  // namespace circuitsweep
