#include <openssl/evp.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <format>
#include <ranges>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <vector>

#include "base/descriptor.h"
#include "base/log.h"
#include "base/text.h"
#include "model/http.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr int kRetries = 4;
constexpr std::uint64_t kQuietBytes = 5'000'000;  // A smaller file shows no progress bar.

// A growing blob. Bytes are written at their offsets, so two writers agree even if locks are ignored.
class PartialFile {
 public:
  explicit PartialFile(const fs::path& blob)
      : path_(blob.string() + ".circuitsweep.incomplete"), file_(path_, O_RDWR | O_CREAT) {
    check(file_.get());
  }

  std::uint64_t size() const { return check(::lseek(file_.get(), 0, SEEK_END)); }
  void discard() const { fs::remove(path_); }

  void write(std::uint64_t offset, std::string_view bytes) const {
    for (std::size_t done = 0; done < bytes.size();)
      done +=
          check(::pwrite(file_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done)));
  }

  std::string sha256() const {
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    if (!digest || EVP_DigestInit(digest.get(), EVP_sha256()) == 0)
      throw std::runtime_error("OpenSSL offers no SHA-256");
    std::vector<char> chunk(1 << 20);
    check(::lseek(file_.get(), 0, SEEK_SET));
    while (const std::size_t count = check(::read(file_.get(), chunk.data(), chunk.size())))
      EVP_DigestUpdate(digest.get(), chunk.data(), count);
    std::array<unsigned char, 32> bytes{};
    EVP_DigestFinal(digest.get(), bytes.data(), nullptr);
    return join(bytes | std::views::transform([](unsigned byte) { return std::format("{:02x}", byte); }), "");
  }

  void publish(const fs::path& blob) const {
    check(::fsync(file_.get()));
    if (!fs::exists(blob)) fs::rename(path_, blob);
  }

 private:
  std::uint64_t check(std::int64_t result) const {
    if (result < 0)
      throw std::system_error(errno, std::generic_category(), std::format("cannot write {}", path_.string()));
    return static_cast<std::uint64_t>(result);
  }

  fs::path path_;
  Descriptor file_;
};

// Python opens a lock file for writing, so a group can share a cache only if its members may write each
// other's locks.
void create_lock_file(const fs::path& path) {
  fs::create_directories(path.parent_path());
  const Descriptor created(path, O_WRONLY | O_CREAT | O_EXCL);
  if (created.get() >= 0) ::fchmod(created.get(), 0664);
}

HubResponse receive(const Download& job, const PartialFile& partial, HubConnection& connection,
                    const HubSettings& hub) {
  const std::optional<std::uint64_t> size = job.file.size;
  const HubConnection::Sink sink = [&](std::uint64_t offset, std::string_view bytes) {
    const std::uint64_t end = offset + bytes.size();
    if (size && end > *size) {
      partial.discard();
      throw std::runtime_error(
          std::format("{}: the hub sent more than the {} bytes it announced", job.label, *size));
    }
    partial.write(offset, bytes);
    if (size && *size > kQuietBytes) {
      show_progress(job.label, static_cast<double>(end) / static_cast<double>(*size),
                    std::format("{} of {}", format_bytes(end), format_bytes(*size)));
    }
  };
  return with_retries(hub, [&]() -> HubResponse {
    while (!size || partial.size() < *size) {  // An attempt that made progress is not counted.
      const std::uint64_t before = partial.size();
      HubResponse attempt = connection.get(job.url, size ? before : 0, sink);
      if (!attempt.transient || partial.size() == before) return attempt;
    }
    return {};
  });
}

}  // namespace

HubResponse with_retries(const HubSettings& hub, const std::function<HubResponse()>& request) {
  HubResponse response = request();
  std::chrono::seconds allowance = hub.longest_pause;
  for (int retry = 0; response.transient && retry < kRetries && response.pause <= allowance; ++retry) {
    if (response.pause.count() > 0) {
      log_line(std::format(
          "{} ({}); waiting {} s, as it asks, before trying again",
          response.status == kTooManyRequests ? "the hub's rate limit is reached" : "the hub is unavailable",
          response.problem, response.pause.count()));
    } else {
      log_line(std::format("{}; trying again", response.problem));
    }
    allowance -= response.pause;
    // The growing delay also makes up for a pause that the server has rounded down.
    std::this_thread::sleep_for(response.pause + hub.first_retry_delay * (1 << retry));
    response = request();
  }
  return response;
}

std::optional<HubResponse> download(const Download& job, HubConnection& connection, const HubSettings& hub) {
  fs::create_directories(job.blob.parent_path());
  create_lock_file(job.lock);
  const Descriptor lock(job.lock, O_RDWR | O_CREAT);  // The lock only saves work, so it may fail.
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    log_line(std::format("{}: waiting for another process that is downloading it", job.label));
    ::flock(lock.get(), LOCK_EX);
  }
  if (fs::exists(job.blob)) return std::nullopt;

  const PartialFile partial(job.blob);
  if (HubResponse last = receive(job, partial, connection, hub); !last.problem.empty()) return last;
  if (partial.size() != job.file.size.value_or(partial.size()) ||
      (job.file.etag_is_sha256 && partial.sha256() != job.file.etag)) {
    partial.discard();
    throw std::runtime_error(std::format(
        "{}: the download had the wrong size or checksum and was discarded; run again", job.label));
  }
  partial.publish(job.blob);
  return std::nullopt;
}

}  // namespace circuitsweep
