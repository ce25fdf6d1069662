#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "base/files.h"
#include "base/text.h"
#include "model/hub.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t kMaxTokenBytes = 1 << 16;
constexpr double kLongestWaitSeconds = 3600;

// The value of the first of these environment variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = environment_variable(name); !value.empty()) return value;
  }
  return {};
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string value = variable(names);
  if (value.starts_with("~/")) return fs::path(variable({"HOME"})) / value.substr(2);
  return value.empty() ? fallback : fs::path(value);
}

bool flag_variable(std::initializer_list<const char*> names) {
  const std::string value = lower_case(variable(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::chrono::milliseconds seconds_variable(const char* name, std::chrono::milliseconds fallback) {
  const double seconds = std::strtod(variable({name}).c_str(), nullptr);
  if (!(seconds > 0)) return fallback;
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(std::min(seconds, kLongestWaitSeconds)));
}

std::string read_token(const fs::path& home) {
  if (flag_variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  // If a group shares HF_HOME, the token file may belong to another member and be unreadable.
  if (token.empty() && ::access(file.c_str(), R_OK) == 0) token = read_file(file, kMaxTokenBytes);
  return std::string(trim(token));
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const fs::path user_cache = path_variable({"XDG_CACHE_HOME"}, fs::path(variable({"HOME"})) / ".cache");
  const fs::path home = path_variable({"HF_HOME"}, user_cache / "huggingface");
  HubSettings hub{.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
                  .token = read_token(home),
                  .offline = flag_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
                  .ca_file = variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}),
                  .ca_folder = variable({"SSL_CERT_DIR"})};
  if (const std::string endpoint = variable({"HF_ENDPOINT"}); !endpoint.empty())
    hub.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
  hub.refresh_timeout =
      std::min(hub.refresh_timeout, seconds_variable("HF_HUB_ETAG_TIMEOUT", hub.refresh_timeout));
  hub.stall_timeout = seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", hub.stall_timeout);
  return hub;
}

}  // namespace circuitsweep
