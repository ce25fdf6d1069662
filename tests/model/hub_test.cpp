#include "model/hub.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cstdlib>
#include <format>
#include <future>
#include <optional>

#include "base/files.h"
#include "base/hash.h"
#include "circuitsweep/checkpoint.h"
#include "circuitsweep/error.h"
#include "model/mock_server.h"
#include "support/support.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

constexpr const char* kToken = "hf_secret";
constexpr const char* kWeights = "the weights of a model";
constexpr const char* kWeightsSha256 = "5e2202d66fe5e1be93a8f3fe8598de64470b9855164b1d2d57d1fef9aeeda52c";

std::string contents(const fs::path& file) { return read_file(file, 1000); }

std::string log_of(const std::function<void()>& action) {
  ::testing::internal::CaptureStderr();
  EXPECT_NO_THROW(action());
  return ::testing::internal::GetCapturedStderr();
}

MockReply rate_limit(const std::string& quotas) {
  return {.status = 429, .headers = {{"RateLimit", quotas}}};
}

MockReply error_reply(int status, const std::string& message, const std::string& code = "") {
  return {.status = status, .headers = {{"X-Error-Message", message}, {"X-Error-Code", code}}};
}

// Sets variables, or unsets those given no value, until it is destroyed.
class Environment {
 public:
  Environment(std::initializer_list<std::pair<const char*, const char*>> variables) {
    for (const auto& [name, value] : variables) {
      const char* old = std::getenv(name);
      saved_[name] = old != nullptr ? std::optional<std::string>(old) : std::nullopt;
      set(name, value);
    }
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() {
    for (const auto& [name, value] : saved_) set(name.c_str(), value ? value->c_str() : nullptr);
  }

 private:
  static void set(const char* name, const char* value) {
    value != nullptr ? ::setenv(name, value, 1) : ::unsetenv(name);
  }

  std::map<std::string, std::optional<std::string>> saved_;
};

// A hub that serves small files itself, behind a relative redirect, and sends model.safetensors to a second
// server, as the real one does.
class Hub : public ::testing::Test {
 protected:
  MockReply hub_reply(const MockRequest& request) const {
    const std::string name = fs::path(request.path).filename();
    MockReply reply{.status = 302, .headers = {{"X-Repo-Commit", commit_}}};
    if (!files_.contains(name)) {
      reply.status = 404;
      reply.headers["X-Error-Code"] = "EntryNotFound";
    } else if (name == "model.safetensors") {
      reply.headers["Location"] = storage_.url() + "/signed";
      reply.headers["X-Linked-Etag"] = std::string("\"") + kWeightsSha256 + "\"";
      reply.headers["X-Linked-Size"] = std::to_string(files_.at(name).size());
    } else if (name == "tokenizer.json" && !request.path.starts_with("/api/")) {
      reply.headers["Location"] = "/api/" + name;
    } else {
      reply.status = 200;
      reply.body = files_.at(name);
      reply.headers["ETag"] = "W/\"" + Hasher().add(reply.body).hex() + "\"";
    }
    return reply;
  }

  static MockReply storage_reply(const MockRequest& request) {
    if (!request.headers.contains("Range")) return {.body = kWeights};
    const int from = std::stoi(request.headers.at("Range").substr(6));
    return {.status = 206,
            .headers = {{"Content-Range", "bytes " + std::to_string(from) + "-21/22"}},
            .body = std::string(kWeights).substr(from)};
  }

  static MockServer::Handler always(const MockReply& reply) {
    return [reply](const MockRequest&) { return reply; };
  }

  // The hub gives `reply` to the requests that `chosen` accepts, and its usual replies to the others.
  void reply_if(std::function<bool(const MockRequest&)> chosen, const MockReply& reply) {
    hub_.set_handler([this, chosen = std::move(chosen), reply](const MockRequest& request) {
      return chosen(request) ? reply : hub_reply(request);
    });
  }
  void reply_first(int times, const MockReply& reply) {
    reply_if([times](const MockRequest&) mutable { return times-- > 0; }, reply);
  }

  ModelLocation locate(std::string_view name = "lab/net") const {
    return locate_model(name, folder_.path(), settings_);
  }
  ModelLocation fetch(std::string_view name = "lab/net") const {
    ModelLocation model = locate(name);
    fetch_weights(model, settings_);
    return model;
  }
  std::string fetched_weights() const { return contents(fetch().folder / "model.safetensors"); }
  std::string refusal(std::string_view name = "lab/net") const {
    return input_error([&] { fetch(name); });
  }
  void expect_failure(const char* cause) const {
    EXPECT_THAT([&] { fetch(); },
                ThrowsMessage<std::runtime_error>(AllOf(HasSubstr(cause), Not(HasSubstr(kToken)))));
    EXPECT_FALSE(fs::exists(root_ / "blobs" / kWeightsSha256));
  }

  Environment no_proxy_{{"no_proxy", "*"}};
  TemporaryFolder folder_;
  fs::path root_ = folder_.path() / "hub/models--lab--net";
  std::string commit_ = std::string(40, 'a');
  std::map<std::string, std::string> files_{
      {"config.json", "config"}, {"tokenizer.json", "tokenizer"}, {"model.safetensors", kWeights}};
  MockServer storage_{storage_reply};
  MockServer hub_{[this](const MockRequest& request) { return hub_reply(request); }};
  HubSettings settings_{
      .endpoint = hub_.url(), .cache = folder_.path() / "hub", .token = kToken, .first_retry_delay = 1ms};
};

TEST_F(Hub, AFolderNeedsNoRequest) {
  folder_.write("lab/net/config.json", "{}");
  const ModelLocation model = fetch();
  EXPECT_EQ(model.folder, folder_.path() / "lab/net");
  EXPECT_EQ(model.commit, "");
  EXPECT_THAT(hub_.take_requests(), IsEmpty());
}

TEST_F(Hub, FillsTheCacheAsPythonDoesAndLeavesTheWeightsForLast) {
  const ModelLocation model = locate();
  EXPECT_EQ(model.commit, commit_);
  EXPECT_EQ(model.folder, root_ / "snapshots" / commit_);
  EXPECT_EQ(contents(root_ / "refs/main"), commit_);
  EXPECT_EQ(contents(model.folder / "config.json"), "config");
  EXPECT_EQ(contents(model.folder / "tokenizer.json"), "tokenizer");
  EXPECT_TRUE(fs::exists(root_ / ".no_exist" / commit_ / "tokenizer_config.json"));
  EXPECT_THAT(storage_.take_requests(), IsEmpty());

  EXPECT_EQ(fetched_weights(), kWeights);
  EXPECT_EQ(fs::read_symlink(model.folder / "model.safetensors"), fs::path("../../blobs") / kWeightsSha256);
}

TEST_F(Hub, TheTokenGoesToTheEndpointAloneAndIsNotStored) {
  fetch();
  for (MockRequest& request : hub_.take_requests())
    EXPECT_EQ(request.headers["Authorization"], "Bearer hf_secret");
  const std::vector<MockRequest> elsewhere = storage_.take_requests();
  ASSERT_THAT(elsewhere, SizeIs(1));
  EXPECT_FALSE(elsewhere[0].headers.contains("Authorization"));
  for (const auto& entry : fs::recursive_directory_iterator(folder_.path()))
    EXPECT_THAT(entry.is_regular_file() ? contents(entry) : "", Not(HasSubstr(kToken)));

  settings_.token = "hf_secret\r\nX-Other: 1";
  EXPECT_THAT(refusal(), AllOf(HasSubstr("token holds"), Not(HasSubstr(kToken))));
}

TEST_F(Hub, ACachedModelCostsOneRequestOrNone) {
  fetch();
  hub_.take_requests();
  fetch();
  EXPECT_THAT(hub_.take_requests(), SizeIs(1));
  fetch("lab/net@" + commit_);
  settings_.offline = true;
  EXPECT_EQ(fetched_weights(), kWeights);
  EXPECT_THAT(refusal("lab/other"), HasSubstr("HF_HUB_OFFLINE"));
  EXPECT_THAT(hub_.take_requests(), IsEmpty());
}

TEST_F(Hub, TheCacheStandsInForAFailingHubWithoutRetries) {
  fetch();
  settings_.refresh_timeout = 500ms;
  for (const MockReply& reply :
       {MockReply{.status = 503}, {.status = 403}, {.body = "a login page"}, {.silent = true}}) {
    hub_.take_requests();
    hub_.set_handler(always(reply));
    EXPECT_EQ(fetched_weights(), kWeights);
    EXPECT_LE(hub_.take_requests().size(), 1);
  }
}

TEST_F(Hub, ABranchMovesInTheCacheOnlyOnceItsWeightsAreThere) {
  const std::string old = fetch().commit;
  commit_ = std::string(40, 'b');
  EXPECT_EQ(locate().commit, commit_);
  EXPECT_EQ(contents(root_ / "refs/main"), old);
  EXPECT_EQ(fetched_weights(), kWeights);
  EXPECT_EQ(contents(root_ / "refs/main"), commit_);
  EXPECT_THAT(storage_.take_requests(), SizeIs(1));  // the two commits share the blob
}

TEST_F(Hub, EveryLaterRequestNamesTheCommit) {
  fetch("lab/net@refs/pr/1");
  const std::vector<MockRequest> requests = hub_.take_requests();
  EXPECT_EQ(requests.front().path, "/lab/net/resolve/refs%2Fpr%2F1/config.json");
  EXPECT_EQ(requests.back().path, "/lab/net/resolve/" + commit_ + "/model.safetensors");
  EXPECT_EQ(contents(root_ / "refs/refs/pr/1"), commit_);
}

TEST_F(Hub, AnAdapterIsNotTakenForItsBaseModel) {
  files_["adapter_config.json"] = "{}";
  EXPECT_THAT(input_error([&] { read_model_config(locate().folder); }), HasSubstr("LoRA"));
  files_.erase("config.json");
  EXPECT_THAT(refusal("lab/adapter"), HasSubstr("lab/adapter@main: has adapter_config.json"));
  files_.erase("adapter_config.json");
  EXPECT_THAT(refusal("lab/adapter"), HasSubstr("the hub has no config.json"));
}

TEST_F(Hub, FetchesShards) {
  files_.erase("model.safetensors");
  EXPECT_THAT(refusal(), HasSubstr("the hub has no model.safetensors"));
  commit_ = std::string(40, 'b');
  files_["model.safetensors.index.json"] = R"({"weight_map": {"x": "1.safetensors", "y": "2.safetensors"}})";
  files_["1.safetensors"] = "one";
  files_["2.safetensors"] = "two";
  EXPECT_EQ(contents(fetch().folder / "2.safetensors"), "two");
  hub_.take_requests();
  fetch();
  EXPECT_THAT(hub_.take_requests(), SizeIs(1));
}

TEST_F(Hub, ADownloadThatKeepsBreakingContinuesWhereItStopped) {
  storage_.set_handler([](const MockRequest& request) {
    MockReply reply = storage_reply(request);
    reply.cut_after = 2;
    return reply;
  });
  EXPECT_EQ(fetched_weights(), kWeights);
  EXPECT_THAT(storage_.take_requests(), SizeIs(11));
}

TEST_F(Hub, ALaterRunResumesAFailedDownload) {
  storage_.set_handler(always({.body = kWeights, .cut_after = 9}));  // it also ignores ranges
  expect_failure("run again to resume");
  storage_.take_requests();
  storage_.set_handler(storage_reply);
  EXPECT_EQ(fetched_weights(), kWeights);
  EXPECT_EQ(storage_.take_requests().at(0).headers["Range"], "bytes=9-");
}

TEST_F(Hub, DamagedDownloadsAreDiscarded) {
  for (const auto& [body, cause] : {std::pair("the weights of a modem", "checksum"),
                                    {"short", "wrong size"},
                                    {"the weights of a model, and more", "sent more"}}) {
    storage_.set_handler(always({.body = body}));
    expect_failure(cause);
  }
  storage_.set_handler(storage_reply);
  EXPECT_EQ(fetched_weights(), kWeights);
}

TEST_F(Hub, RetriesPassingFaultsAFewTimes) {
  hub_.set_handler(always({.status = 500}));
  expect_failure("HTTP status 500");
  EXPECT_THAT(hub_.take_requests(), SizeIs(5));
  hub_.set_handler([this, count = 0](const MockRequest& request) mutable {
    return ++count % 3 == 1 ? MockReply{.status = 429, .body = "slow down"} : hub_reply(request);
  });
  EXPECT_EQ(fetched_weights(), kWeights);
}

TEST_F(Hub, TwoRunsAtOnceDownloadOnce) {
  auto other = std::async(std::launch::async, [&] { return fetched_weights(); });
  EXPECT_EQ(fetched_weights(), kWeights);
  EXPECT_EQ(other.get(), kWeights);
  EXPECT_THAT(storage_.take_requests(), SizeIs(1));
}

TEST_F(Hub, ARateLimitIsWaitedOutForTheTimeThatTheHubNames) {
  reply_first(1, rate_limit(R"("api";r=7;t=9999, "resolvers"; r=0; t=1)"));
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THAT(log_of([&] { EXPECT_EQ(fetched_weights(), kWeights); }),
              HasSubstr("rate limit is reached (HTTP status 429); waiting 1 s"));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 1s);
}

TEST_F(Hub, PausesThatAddUpToTooMuchEndTheDownload) {
  settings_.longest_pause = 1s;
  storage_.set_handler(always({.status = 429, .headers = {{"Retry-After", "1"}}}));
  expect_failure("rate limit is reached, so run again in 1 s");
  EXPECT_THAT(storage_.take_requests(), SizeIs(2));
}

TEST_F(Hub, APauseThatIsTooLongIsNotBegun) {
  settings_.token = "";
  const auto tomorrow = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now() + 24h);
  for (const auto& [reply, advice] :
       {std::pair(rate_limit(R"("resolvers";r=0;t=601)"), "run again in 601 s, or set HF_TOKEN"),
        {{.status = 503, .headers = {{"Retry-After", "3600"}}}, "503); run again in 3600 s"},
        {{.status = 429, .headers = {{"Retry-After", std::format("{:%a, %d %b %Y %T} GMT", tomorrow)}}},
         "run again in "}}) {
    hub_.set_handler(always(reply));
    expect_failure(advice);
    EXPECT_THAT(hub_.take_requests(), SizeIs(1));
  }
}

TEST_F(Hub, OnlyAUsedUpQuotaNamesAPause) {
  for (const char* quotas :
       {R"("api";r=5;t=999)", "r=0;t=-999", "r=0;t=99999999999999999999", "r=0", ";,="}) {
    hub_.set_handler(always(rate_limit(quotas)));
    expect_failure("rate limit is reached, so run again later");
    EXPECT_THAT(hub_.take_requests(), SizeIs(5)) << quotas;
  }
}

TEST_F(Hub, ARateLimitHoldsUpOnlyTheFilesThatAreNotCached) {
  const fs::path tokenizer = fetch().folder / "tokenizer.json";
  hub_.take_requests();
  hub_.set_handler(always(rate_limit("r=0;t=9999")));
  EXPECT_EQ(fetched_weights(), kWeights);
  EXPECT_THAT(hub_.take_requests(), SizeIs(1));
  fs::remove(tokenizer);
  reply_first(2, {.status = 429});
  locate();
  EXPECT_TRUE(fs::exists(tokenizer));
}

TEST_F(Hub, AnExpiredTokenDoesNotStopAPublicModel) {
  reply_if([](const MockRequest& request) { return request.headers.contains("Authorization"); },
           error_reply(401, "Token is expired", "RepoNotFound"));
  EXPECT_THAT(log_of([&] { EXPECT_EQ(fetched_weights(), kWeights); }),
              HasSubstr(R"(rejected the token in HF_TOKEN (HTTP status 401: "Token is expired"))"));
  const auto has_token = [](const MockRequest& request) { return request.headers.contains("Authorization"); };
  EXPECT_EQ(std::ranges::count_if(hub_.take_requests(), has_token), 2);  // to locate, and for the weights
}

TEST_F(Hub, AnExpiredTokenIsBlamedForAModelThatNeedsOne) {
  settings_.token_source = "/home/me/token";
  for (const char* method : {"HEAD", "GET"}) {
    hub_.set_handler([this, method](const MockRequest& request) {
      if (request.method != method) return hub_reply(request);
      return request.headers.contains("Authorization") ? error_reply(401, "Token is expired")
                                                       : error_reply(401, "Please log in", "GatedRepo");
    });
    EXPECT_THAT(refusal(), AllOf(HasSubstr("rejected the token in /home/me/token"),
                                 HasSubstr("Token is expired"), HasSubstr("hf auth login")));
  }
}

TEST_F(Hub, TheHubsMessageIsShownWithoutControlCharactersOrTheToken) {
  const std::string message =
      std::format("\033[2J\xc2\x9b\xff bad {0}{1}{0}", kToken, std::string(379, '.')) +
      std::string(5000, '!');
  for (const int status : {401, 402, 403, 500}) {
    hub_.set_handler(always(error_reply(status, message)));
    std::string shown;
    const std::string log = log_of([&] {
      try {
        fetch();
      } catch (const std::exception& error) {
        shown = error.what();
      }
    });
    EXPECT_THAT(shown,
                AllOf(HasSubstr(R"("\u{1b}[2J\u{9b}\x{ff} bad [token]..)"), SizeIs(::testing::Lt(700))));
    EXPECT_THAT(log + shown, AllOf(Not(HasSubstr("hf_")), Not(HasSubstr("\033"))));
  }
}

TEST_F(Hub, AHostThatAMirrorRedirectsToIsNamedButGetsNoToken) {
  hub_.set_handler(always({.status = 307, .headers = {{"Location", storage_.url() + "/elsewhere"}}}));
  storage_.set_handler(always(error_reply(401, "Please log in", "GatedRepo")));
  EXPECT_THAT(refusal(), AllOf(HasSubstr("set HF_ENDPOINT"), HasSubstr(storage_.url())));
  const std::vector<MockRequest> elsewhere = storage_.take_requests();
  ASSERT_THAT(elsewhere, SizeIs(1));
  EXPECT_FALSE(elsewhere[0].headers.contains("Authorization"));
}

TEST_F(Hub, TheStorageMayBeOnTheHubsOwnHost) {
  hub_.set_handler([this](const MockRequest& request) {
    if (request.path == "/signed") return storage_reply(request);
    MockReply reply = hub_reply(request);
    if (reply.headers.contains("X-Linked-Etag")) reply.headers["Location"] = "/signed";
    return reply;
  });
  EXPECT_EQ(fetched_weights(), kWeights);
  EXPECT_TRUE(fs::exists(root_ / "blobs" / kWeightsSha256));
}

TEST_F(Hub, AFileTooLargeForHttpIsLeftToPython) {
  storage_.set_handler(always({.status = 403}));
  expect_failure("run again to resume");
  MockReply huge = hub_reply({.path = "model.safetensors"});
  huge.headers["X-Linked-Size"] = "50000000001";
  hub_.set_handler(always(huge));
  expect_failure("hf download");
}

TEST_F(Hub, TheGroupMayWriteALockFileWhateverTheUmask) {
  const mode_t old = ::umask(022);
  EXPECT_NO_THROW(fetch());
  ::umask(old);
  const fs::path lock = settings_.cache / ".locks/models--lab--net" / std::format("{}.lock", kWeightsSha256);
  EXPECT_EQ(fs::status(lock).permissions(), static_cast<fs::perms>(0664));
}

TEST_F(Hub, RefusalsNameTheirCause) {
  for (const auto& [reply, cause] : {std::pair(error_reply(403, "", "GatedRepo"),
                                               "accept its licence on the hub, and check that the token"),
                                     {error_reply(403, ""), "a fine-grained token needs"},
                                     {error_reply(404, "", "RevisionNotFound"), "no such revision"},
                                     {error_reply(404, "", "RepoNotFound"), "no such model"},
                                     {error_reply(404, "", "EntryNotFound"), "no config.json"}}) {
    hub_.set_handler(always(reply));
    EXPECT_THAT(refusal(), AllOf(HasSubstr("lab/net"), HasSubstr(cause)));
  }
  settings_.token = "";
  hub_.set_handler(always(error_reply(401, "Invalid username or password.")));
  EXPECT_THAT(refusal(), HasSubstr("no such model; if it is private, set HF_TOKEN or run `hf auth login`"));
  hub_.set_handler(always({.status = 302, .headers = {{"Location", "/again"}}}));
  expect_failure("too many redirects");
}

TEST_F(Hub, NamesDoNotLeaveTheCache) {
  for (const char* name :
       {"", "../absent", "a/b/c", "/absent", "a--b", "lab/net@", "lab/net@../x", "lab/n?t"})
    EXPECT_THAT(refusal(name), HasSubstr("OWNER/NAME")) << name;
  EXPECT_THAT(hub_.take_requests(), IsEmpty());

  files_.erase("model.safetensors");
  files_["model.safetensors.index.json"] = R"({"weight_map": {"x": "../x.safetensors"}})";
  EXPECT_THAT(refusal(), HasSubstr("is not the name of a .safetensors file"));
  fs::remove_all(root_);
  hub_.set_handler(always({.headers = {{"X-Repo-Commit", commit_}, {"ETag", "../x"}}}));
  expect_failure("no valid commit and ETag");
  hub_.set_handler(always({.headers = {{"X-Repo-Commit", "../x"}, {"ETag", "e"}}}));
  expect_failure("no valid commit and ETag");
}

TEST(HubSettings, FollowPythonsVariables) {
  const TemporaryFolder home;
  home.write("token", "from_file\n");
  const Environment first{{"HF_HOME", home.path().c_str()},           {"HF_HUB_CACHE", nullptr},
                          {"HUGGINGFACE_HUB_CACHE", nullptr},         {"HF_TOKEN", nullptr},
                          {"HUGGING_FACE_HUB_TOKEN", nullptr},        {"HF_TOKEN_PATH", nullptr},
                          {"HF_HUB_DISABLE_IMPLICIT_TOKEN", nullptr}, {"HF_HUB_OFFLINE", "0"},
                          {"HF_HUB_ETAG_TIMEOUT", "1500000000"}};
  HubSettings hub = HubSettings::from_environment();
  EXPECT_EQ(hub.cache, home.path() / "hub");
  EXPECT_EQ(hub.token, "from_file");
  EXPECT_EQ(hub.token_source, home.path() / "token");
  EXPECT_FALSE(hub.offline);
  EXPECT_EQ(hub.refresh_timeout, 3s);

  const Environment second{{"HF_HUB_CACHE", "/scratch/hub"},
                           {"HF_TOKEN", "given"},
                           {"HF_HUB_OFFLINE", "yes"},
                           {"HF_ENDPOINT", "https://mirror.example/"},
                           {"SSL_CERT_FILE", "/site/ca.pem"}};
  hub = HubSettings::from_environment();
  EXPECT_EQ(hub.cache, "/scratch/hub");
  EXPECT_EQ(hub.token, "given");
  EXPECT_EQ(hub.token_source, "HF_TOKEN");
  EXPECT_TRUE(hub.offline);
  EXPECT_EQ(hub.endpoint, "https://mirror.example");
  EXPECT_EQ(hub.ca_file, "/site/ca.pem");
}

TEST(HubSettings, ExpandPathsAsPythonDoes) {
  const Environment user{
      {"HOME", "/home/me"}, {"LAB_1", "$HOME"}, {"EMPTY", ""}, {"UNSET", nullptr}, {"HF_TOKEN", "given"}};
  for (const auto& [given, expanded] :
       {std::pair("~", "/home/me"),
        {"~/$LAB_1-${LAB_1}x$EMPTY", "/home/me/$HOME-$HOMEx"},
        {"/$UNSET/${UNSET}/$$/${}/~/${HOME$", "/$UNSET/${UNSET}/$$/${}/~/${HOME$"},
        {"/$(id)/`id`/*", "/$(id)/`id`/*"}}) {
    const Environment cache{{"HF_HUB_CACHE", given}};
    EXPECT_EQ(HubSettings::from_environment().cache, expanded);
  }
}

}  // namespace
}  // namespace circuitsweep::testing
