#include "model/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <exception>
#include <format>
#include <new>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

using std::chrono::milliseconds;

constexpr int kMaxRedirects = 20;
constexpr milliseconds kConnectTimeout{10'000};
constexpr std::size_t kLongestServerMessage = 400;

// The "scheme://host:port" of `url`, or an empty string if `url` is not a valid URL.
std::string origin(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return std::string(text != nullptr ? text : "");
  };
  return std::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT));
}

std::string header(CURL* curl, const char* name) {
  curl_header* found = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

long status(CURL* curl) {
  long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  return code;
}

HubResponse describe(CURL* curl) {
  HubResponse response{.status = status(curl),
                       .error_code = header(curl, "X-Error-Code"),
                       .commit = header(curl, "X-Repo-Commit"),
                       .etag = header(curl, "X-Linked-Etag"),
                       .size = parse_number<std::uint64_t>(header(curl, "X-Linked-Size"))};
  const bool linked = !response.etag.empty();
  if (!linked) response.etag = header(curl, "ETag");
  if (response.etag.starts_with("W/")) response.etag.erase(0, 2);
  std::erase(response.etag, '"');
  response.etag_is_sha256 = linked && response.etag.size() == 64;
  if (!response.size && response.status == 200)
    response.size = parse_number<std::uint64_t>(header(curl, "Content-Length"));
  return response;
}

// The time until the used-up quotas of a RateLimit header are renewed. In `"resolvers";r=0;t=55`, r counts
// the requests that are left and t the seconds. The hub sends the header with every reply, so other quotas do
// not count.
std::chrono::seconds time_to_renewal(std::string_view quotas) {
  std::uint32_t longest = 0;
  for (const auto quota : std::views::split(quotas, ',')) {
    const auto parameter = [&](std::string_view prefix) -> std::optional<std::uint32_t> {
      for (const auto part : std::views::split(quota, ';')) {
        if (const std::string_view text = trim(std::string_view(part)); text.starts_with(prefix))
          return parse_number<std::uint32_t>(text.substr(prefix.size()));
      }
      return std::nullopt;
    };
    if (parameter("r=") == 0U) longest = std::max(longest, parameter("t=").value_or(0));
  }
  return std::chrono::seconds(longest);
}

std::chrono::seconds requested_pause(CURL* curl) {
  curl_off_t retry_after = 0;  // libcurl reads both forms of Retry-After, seconds and a date.
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  return std::max(std::chrono::seconds(retry_after),
                  time_to_renewal(status(curl) == kTooManyRequests ? header(curl, "RateLimit") : ""));
}

// Makes a server's text fit for a terminal. The token goes first, so that the cut cannot leave a part of it.
std::string printable(std::string text, std::string_view token) {
  if (!token.empty()) text = replace_all(text, token, "[token]");
  if (text.size() > kLongestServerMessage) text.replace(kLongestServerMessage, std::string::npos, "...");
  return std::format("{:?}", text);
}

HubResponse failed(CURLcode code, const std::string& url) {
  const bool lasting = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
                       code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT;
  return {.problem = std::format("{}: {}", origin(url), curl_easy_strerror(code)), .transient = !lasting};
}

}  // namespace

struct HubConnection::Transfer {
  CURL* curl = nullptr;
  const Sink* sink = nullptr;  // Null for a HEAD request.
  std::uint64_t from = 0;
  std::uint64_t received = 0;
  std::exception_ptr error;

  static std::size_t receive(const char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    const long code = status(transfer.curl);
    if (code != 200 && code != 206) return count;  // Skips the body of a redirect or an error.
    try {
      if (code == 206 && transfer.received == 0 &&
          !header(transfer.curl, "Content-Range").starts_with(std::format("bytes {}-", transfer.from))) {
        return 0;
      }
      (*transfer.sink)((code == 206 ? transfer.from : 0) + transfer.received, {bytes, count});
    } catch (...) {  // An exception must not unwind through libcurl.
      transfer.error = std::current_exception();
      return 0;
    }
    transfer.received += count;
    return count;
  }
};

HubConnection::HubConnection(HubSettings settings)
    : settings_(std::move(settings)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw std::bad_alloc();
  if (!origin(settings_.endpoint).starts_with("http"))
    throw InputError("HF_ENDPOINT is not an http or https address");
  if (std::ranges::any_of(settings_.token, [](unsigned char c) { return c <= ' ' || c > '~'; }))
    throw InputError("the Hugging Face token holds a space or a character that no token has");
}

HubResponse HubConnection::head(const std::string& url, milliseconds limit) {
  Transfer transfer{.curl = curl_.get()};
  return follow(url, transfer, limit);
}

HubResponse HubConnection::get(const std::string& url, std::uint64_t from, const Sink& sink) {
  Transfer transfer{.curl = curl_.get(), .sink = &sink, .from = from};
  return follow(url, transfer, {});
}

HubResponse HubConnection::follow(std::string url, Transfer& transfer, milliseconds limit) {
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    configure(url, transfer, limit);
    const CURLcode code = curl_easy_perform(transfer.curl);
    if (transfer.error) std::rethrow_exception(transfer.error);
    if (code != CURLE_OK) return failed(code, url);

    HubResponse response = describe(transfer.curl);
    if (response.status == 200 || response.status == 206) return response;
    const char* next = nullptr;
    curl_easy_getinfo(transfer.curl, CURLINFO_REDIRECT_URL, &next);
    if (next != nullptr) {
      const bool to_storage = response.etag_is_sha256 || origin(next) != origin(url);
      if (transfer.sink == nullptr && !response.commit.empty() && to_storage) return response;
      url = next;
      continue;
    }
    response = refused(response, url);
    // A valid token gets 403 or 404 for a model that it may not read, so 401 is about the token itself.
    if (response.status != 401 || response.token != TokenUse::Sent) return response;
    token_problem_ =
        std::format("the hub rejected the token in {} ({})", settings_.token_source, response.problem);
    log_line(std::format("{}; going on without it", token_problem_));
  }
  return {.problem = "too many redirects"};
}

TokenUse HubConnection::token_use(const std::string& url) const {
  if (settings_.token.empty()) return TokenUse::None;
  if (!token_problem_.empty()) return TokenUse::Rejected;
  return origin(url) == origin(settings_.endpoint) ? TokenUse::Sent : TokenUse::Withheld;
}

HubResponse HubConnection::refused(HubResponse response, const std::string& url) const {
  response.problem = std::format("HTTP status {}", response.status);
  if (origin(url) != origin(settings_.endpoint))
    response.problem += " from " + printable(origin(url), settings_.token);
  if (const std::string message = header(curl_.get(), "X-Error-Message"); !message.empty())
    response.problem += ": " + printable(message, settings_.token);
  response.transient =
      response.status == 408 || response.status == kTooManyRequests || response.status >= 500;
  if (response.transient) response.pause = requested_pause(curl_.get());
  response.token = token_use(url);
  return response;
}

void HubConnection::configure(const std::string& url, Transfer& transfer, milliseconds limit) const {
  CURL* curl = transfer.curl;
  curl_easy_reset(curl);  // This keeps the connection open.
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  const bool secure = origin(settings_.endpoint).starts_with("https");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "circuitsweep");
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
  if (token_use(url) == TokenUse::Sent) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  if (!settings_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
  if (!settings_.ca_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());

  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // A time-out does not wait for a name lookup.
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(limit.count()));
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(kConnectTimeout.count()));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(
      curl, CURLOPT_LOW_SPEED_TIME,
      static_cast<long>(std::chrono::ceil<std::chrono::seconds>(settings_.stall_timeout).count()));

  curl_easy_setopt(curl, CURLOPT_NOBODY, transfer.sink == nullptr ? 1L : 0L);
  if (transfer.from > 0) curl_easy_setopt(curl, CURLOPT_RANGE, std::format("{}-", transfer.from).c_str());
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
}

std::string percent_encoded(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

}  // namespace circuitsweep
