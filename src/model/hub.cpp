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
      hub_.offline = true;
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

  void check(const HubResponse& response, std::string_view file) const {
    const auto refuse = [&](std::string_view cause) {
      throw InputError(std::format("{}: {} ({})", label(), cause, response.problem));
    };
    const std::string_view token = hub_.token.empty() ? "set HF_TOKEN" : "check that your token may read it";
    if (response.error_code == "GatedRepo")
      refuse(std::format("the model is gated; accept its licence on the hub, and {}", token));
    if (response.error_code == "RevisionNotFound") refuse("the hub has no such revision");
    if (response.error_code == "EntryNotFound") fail_without(file);
    if (response.status == 401 || response.status == 403 || response.status == 404)
      refuse(std::format("no such folder, and the hub offers no such model; if it is private, {}", token));
    if (!response.problem.empty()) {
      throw std::runtime_error(
          std::format("{}: cannot fetch {} ({}); for a node without a network, run "
                      "`circuitsweep fetch` elsewhere first",
                      label(), file, response.problem));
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
    download({.label = std::format("{}/{}", model_.repository, file),
              .url = url(model_.commit, file),
              .file = response,
              .blob = root() / blob,
              .lock = hub_.cache / ".locks" / root().filename() / (response.etag + ".lock")},
             connection_, hub_);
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
