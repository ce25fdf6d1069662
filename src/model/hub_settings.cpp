#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <initializer_list>
#include <ranges>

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

// Replaces $NAME and ${NAME} as Python's expandvars does, which leaves them as they are if NAME is not set.
std::string expand_variables(std::string_view text) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string expanded;
  for (std::size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$')) {
    expanded += text.substr(0, at);
    text.remove_prefix(at);
    const bool braced = text.starts_with("${") && text.contains('}');
    const std::string name =
        braced ? std::string(text.substr(2, text.find('}') - 2))
               : text.substr(1) | std::views::take_while(in_name) | std::ranges::to<std::string>();
    const std::string_view reference = text.substr(0, name.size() + (braced ? 3 : 1));
    const char* value = std::getenv(name.c_str());
    expanded += value != nullptr ? value : reference;
    text.remove_prefix(reference.size());
  }
  return expanded.append(text);
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  std::string value = variable(names);
  if (value == "~" || value.starts_with("~/")) value.replace(0, 1, variable({"HOME"}));
  return value.empty() ? fallback : fs::path(expand_variables(value));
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

struct HubToken {
  std::string text;
  std::string source;
};

HubToken find_token(const fs::path& home) {
  if (flag_variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const std::string text = variable({name}); !text.empty()) return {.text = text, .source = name};
  }
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  // If a group shares HF_HOME, the token file may belong to another member and be unreadable.
  if (::access(file.c_str(), R_OK) != 0) return {};
  return {.text = read_file(file, kMaxTokenBytes), .source = file.string()};
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const fs::path user_cache = path_variable({"XDG_CACHE_HOME"}, fs::path(variable({"HOME"})) / ".cache");
  const fs::path home = path_variable({"HF_HOME"}, user_cache / "huggingface");
  const HubToken token = find_token(home);
  HubSettings hub{.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
                  .token = std::string(trim(token.text)),
                  .token_source = token.source,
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
