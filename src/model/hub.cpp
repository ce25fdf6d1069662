#include "model/hub.h"

#include <algorithm>
#include <cctype>
#include <format>
#include <fstream>
#include <stdexcept>
#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "model/config.h"
#include "model/http.h"
#include "model/safetensors.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kConfigFile = "config.json";
constexpr std::size_t kMaxNameBytes = 200;
constexpr std::uint64_t kLargestHttpFile = 50'000'000'000;  // The hub serves a larger file only through Xet.

bool is_commit(std::string_view text) { return is_hex(text, 40); }

// Whether `text` is safe to use as one component of a path.
bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= kMaxNameBytes && !text.starts_with('.') &&
         std::ranges::all_of(text, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '+';
         });
}

bool is_plain_path(const fs::path& path) {
  return !path.empty() && path.native().size() <= kMaxNameBytes &&
         std::ranges::all_of(path, [](const fs::path& part) { return is_plain_name(part.native()); });
}

bool is_hub_id(std::string_view id) {
  return is_plain_path(id) && std::ranges::count(id, '/') <= 1 && !id.contains("--");
}

// Whether a response denies access to the model, or hides it, as the hub does with a private model.
bool is_denial(const HubResponse& response) {
  return response.status == 401 || response.status == 403 || response.status == 404;
}

// What a user who is denied a model can do about the token.
std::string token_advice(TokenUse use, std::string_view source) {
  switch (use) {
    case TokenUse::None:
      return "set HF_TOKEN or run `hf auth login`";
    case TokenUse::Sent:
      return std::format("check that the token in {} may read it", source);
    case TokenUse::Rejected:
      return "set HF_TOKEN to a valid token, or leave it unset and run `hf auth login`";
    case TokenUse::Withheld:
      return "set HF_ENDPOINT to the host that refused it, if you trust that host with your token";
  }
  std::unreachable();
}

std::string denial_cause(const HubResponse& response) {
  if (response.error_code == "GatedRepo") return "the model is gated; accept its licence on the hub, and";
  if (response.status != 403) return "no such folder, and the hub offers no such model; if it is private,";
  if (response.token != TokenUse::Sent) return "access is forbidden; if the model needs a token,";
  return "access is forbidden; a fine-grained token needs a permission of its own for gated models, so";
}

// What a user can do after a request has failed, unless the server denied access.
std::string retry_advice(const HubResponse& response) {
  const std::string when =
      response.pause.count() > 0 ? std::format("in {} s", response.pause.count()) : "later";
  if (response.status != kTooManyRequests) return std::format("run again {}", when);
  const bool anonymous = response.token == TokenUse::None || response.token == TokenUse::Rejected;
  return std::format("the hub's rate limit is reached, so run again {}{}", when,
                     anonymous ? ", or set HF_TOKEN to a valid token, which has a limit of its own" : "");
}

// One model's part of the cache, and the requests that fill it.
class Repository {
 public:
  Repository(ModelLocation model, HubSettings hub)
      : model_(std::move(model)), hub_(std::move(hub)), connection_(hub_) {}

  const ModelLocation& model() const { return model_; }

  // Turns the revision into a commit, and fetches that commit's config.json.
  void pin() {
    const bool pinned = is_commit(model_.revision);
    set_commit(pinned ? model_.revision : recorded_commit());
    const bool cached = !model_.commit.empty() && has(kConfigFile);
    if (cached && (pinned || hub_.offline)) return;
    if (hub_.offline) fail_offline(kConfigFile);

    const std::string address = url(model_.revision, kConfigFile);
    const HubResponse config = cached ? connection_.head(address, hub_.refresh_timeout) : head(address);
    const bool gone = config.error_code == "RevisionNotFound" || config.error_code == "EntryNotFound";
    if (cached && !gone && (!config.problem.empty() || !is_commit(config.commit))) {
      log_line(std::format("{}: using the cached copy ({})", model_.repository,
                           config.problem.empty() ? "the hub named no commit" : config.problem));
      // A hub that only limits the rate can still supply a file that the cached copy lacks.
      hub_.offline = config.status != kTooManyRequests;
      return;
    }
    // Most adapters are published alone, without a config.json.
    if (config.error_code == "EntryNotFound" && head(url(model_.revision, kAdapterConfig)).problem.empty())
      refuse_adapter(label(), kAdapterConfig);
    check(config, kConfigFile);
    if (!pinned) set_commit(config.commit);
    if (!has(kConfigFile)) store(kConfigFile, config);
    fetch(kAdapterConfig);  // so that a model with an adapter is not taken for its base
    if (!cached) record_commit();
  }

  bool has(std::string_view file) const { return fs::exists(model_.folder / file); }

  // Returns false if the commit has no such file or, when offline, if the cache lacks the file.
  bool fetch(std::string_view file) {
    if (has(file)) return true;
    const fs::path marker = root() / ".no_exist" / model_.commit / file;
    if (hub_.offline || fs::exists(marker)) return false;
    const HubResponse response = head(url(model_.commit, file));
    if (response.error_code == "EntryNotFound") {  // A mirror's bare 404 may pass, so is not recorded.
      std::error_code read_only;
      fs::create_directories(marker.parent_path(), read_only);
      const std::ofstream empty(marker);
    }
    if (response.status == 404) return false;
    check(response, file);
    store(file, response);
    return true;
  }

  [[noreturn]] void fail_without(std::string_view file) const {
    if (hub_.offline) fail_offline(file);
    throw InputError(std::format("{}: the hub has no {} at this revision", label(), file));
  }

  void record_commit() const {
    if (model_.revision.empty() || is_commit(model_.revision) || recorded_commit() == model_.commit) return;
    fs::create_directories(ref().parent_path());
    write_file(ref(), model_.commit);
  }

 private:
  std::string label() const { return std::format("{}@{}", model_.repository, model_.revision); }
  fs::path ref() const { return root() / "refs" / model_.revision; }
  fs::path root() const {
    return fs::absolute(hub_.cache) / ("models--" + replace_all(model_.repository, "/", "--"));
  }
  std::string url(std::string_view revision, std::string_view file) const {
    return std::format("{}/{}/resolve/{}/{}", hub_.endpoint, model_.repository, percent_encoded(revision),
                       percent_encoded(file));
  }

  std::string recorded_commit() const {
    std::string commit;
    std::ifstream(ref()) >> commit;
    return is_commit(commit) ? commit : "";
  }
  void set_commit(const std::string& commit) {
    model_.commit = commit;
    model_.folder = root() / "snapshots" / commit;
  }

  HubResponse head(const std::string& address) {
    return with_retries(hub_, [&] { return connection_.head(address); });
  }

  [[noreturn]] void fail_offline(std::string_view file) const {
    throw InputError(
        std::format("{}: no such folder, and its {} is not in {} while HF_HUB_OFFLINE is set; run "
                    "`circuitsweep fetch` where there is a network",
                    label(), file, hub_.cache.string()));
  }

  [[noreturn]] void fail_denied(const HubResponse& response) const {
    const std::string advice = token_advice(response.token, hub_.token_source);
    if (response.token == TokenUse::Rejected) {
      throw InputError(std::format("{}: {}, and offers no such model without a token; {}", label(),
                                   connection_.token_problem(), advice));
    }
    throw InputError(
        std::format("{}: {} {} ({})", label(), denial_cause(response), advice, response.problem));
  }

  [[noreturn]] void fail_download(const Download& job, const HubResponse& response) const {
    // A 403 or 404 is likely to come from the storage, whose signed addresses do not depend on the token.
    if (response.status == 401 || response.error_code == "GatedRepo") fail_denied(response);
    std::string advice = "run again to resume it";
    if (response.status == kTooManyRequests || response.pause.count() > 0) advice = retry_advice(response);
    if (!response.transient && job.file.size > kLargestHttpFile) {
      advice = std::format(
          "the hub does not serve a file of over {} by plain HTTP, so fetch the model with `hf download`",
          format_bytes(kLargestHttpFile));
    }
    throw std::runtime_error(
        std::format("{}: the download stopped ({}); {}", job.label, response.problem, advice));
  }

  void check(const HubResponse& response, std::string_view file) const {
    if (response.error_code == "RevisionNotFound")
      throw InputError(std::format("{}: the hub has no such revision ({})", label(), response.problem));
    if (response.error_code == "EntryNotFound") fail_without(file);
    if (is_denial(response)) fail_denied(response);
    if (!response.problem.empty()) {
      const std::string advice =
          response.status != 0 ? retry_advice(response)
                               : "for a node without a network, run `circuitsweep fetch` elsewhere first";
      throw std::runtime_error(
          std::format("{}: cannot fetch {} ({}); {}", label(), file, response.problem, advice));
    }
    if (!is_commit(response.commit) || !is_plain_name(response.etag)) {
      throw std::runtime_error(
          std::format("{}: the answer for {} has no valid commit and ETag; check HF_ENDPOINT and any proxy",
                      label(), file));
    }
  }

  void store(std::string_view file, const HubResponse& response) {
    if (response.commit != model_.commit)
      throw std::runtime_error(std::format("{}: the hub offered {} from another commit", label(), file));
    const fs::path blob = fs::path("blobs") / response.etag;
    const Download job{.label = std::format("{}/{}", model_.repository, file),
                       .url = url(model_.commit, file),
                       .file = response,
                       .blob = root() / blob,
                       .lock = hub_.cache / ".locks" / root().filename() / (response.etag + ".lock")};
    if (const std::optional<HubResponse> failure = download(job, connection_, hub_))
      fail_download(job, *failure);
    fs::create_directories(model_.folder);
    if (has(file)) return;  // Another process made the link, or a dangling link has its blob again.
    publish_file(model_.folder / file, [&](const fs::path& temporary) {
      std::error_code no_links;
      fs::create_symlink("../.." / blob, temporary, no_links);
      if (no_links) fs::copy_file(root() / blob, temporary);
    });
  }

  ModelLocation model_;
  HubSettings hub_;
  HubConnection connection_;
};

}  // namespace

ModelLocation locate_model(std::string_view name, const fs::path& base, const HubSettings& hub) {
  std::error_code not_a_folder;
  if (!name.empty() && fs::is_directory(base / name, not_a_folder)) return {.folder = base / name};

  const std::size_t at = name.find('@');
  const ModelLocation model{
      .repository = std::string(name.substr(0, at)),
      .revision = std::string(at == std::string_view::npos ? "main" : name.substr(at + 1))};
  if (!is_hub_id(model.repository) || !is_plain_path(model.revision)) {
    throw InputError(std::format(
        "model {}: there is no such folder in {}, and it is not of the form OWNER/NAME[@REVISION]",
        quote(name), (fs::current_path() / base).string()));
  }
  Repository repository(model, hub);
  repository.pin();
  // The config comes first, so that a cache with the tokenizer also has the file that names the BOS token.
  repository.fetch("tokenizer_config.json");
  repository.fetch("tokenizer.json");
  return repository.model();
}

void fetch_weights(const ModelLocation& model, const HubSettings& hub) {
  if (model.repository.empty()) return;
  Repository repository(model, hub);
  const bool whole =
      repository.has(kWeightsIndex) ? repository.has(kWeightsFile) : repository.fetch(kWeightsFile);
  if (!whole) {
    if (!repository.fetch(kWeightsIndex)) repository.fail_without(kWeightsFile);
    for (const std::string& shard : read_shard_names(model.folder / kWeightsIndex)) {
      if (!repository.fetch(shard)) repository.fail_without(shard);
    }
  }
  // A branch moves to the new commit only now, so that offline nodes always find a whole model.
  repository.record_commit();
}

}  // namespace circuitsweep
