#include "results/lock.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <format>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/text.h"
#include "cluster/machine.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

using FileClock = fs::file_time_type::clock;
constexpr auto kBeatInterval = std::chrono::seconds(2);
constexpr auto kLongestSilence = std::chrono::seconds(30);
constexpr auto kShortestWatch = 2 * kBeatInterval + std::chrono::seconds(1);

// A heartbeat's file is empty, so that a full disk cannot stop it. Its name is PART+RANDOM+HOST.
fs::path heartbeat_folder(const fs::path& lock) { return lock.string() + "-holders"; }

struct Holder {
  fs::path file;
  LockPart part;
  std::string host;
  fs::file_time_type last_beat;
};

// The holders that have left a heartbeat, alive or not.
std::vector<Holder> read_holders(const fs::path& lock) {
  std::vector<Holder> holders;
  std::error_code gone;
  for (const fs::path& file : fs::directory_iterator(heartbeat_folder(lock), gone)) {
    // NFS renews the times that it has cached when a file is opened.
    const Descriptor opened(file, O_RDONLY);
    const fs::file_time_type last_beat = fs::last_write_time(file, gone);
    const std::string name = file.filename();
    // NFS gives another name to a removed file that is still open.
    if (gone || std::ranges::count(name, '+') < 2) continue;
    holders.push_back({.file = file,
                       .part = parse_number<int>(name.substr(0, name.find('+'))),
                       .host = name.substr(name.rfind('+') + 1),
                       .last_beat = last_beat});
  }
  return holders;
}

bool is_silent(const Holder& holder) {
  return std::chrono::abs(FileClock::now() - holder.last_beat) > kLongestSilence;
}

// Whether the kernel might not know of this holder. If it has locks, it knows of those on its own node.
bool may_be_hidden(const Holder& holder, KernelLock kernel) {
  return kernel == KernelLock::Unsupported || holder.host != host_name();
}

// The heartbeats that might exclude a process which has the kernel's lock on `part`. Removes those of dead
// holders. A heartbeat may seem silent only because its node's clock differs, so it counts until `watched`.
std::vector<Holder> find_rivals(const fs::path& lock, LockPart part, KernelLock kernel, bool watched,
                                const fs::path& own = {}) {
  std::vector<Holder> rivals;
  std::error_code ignored;
  for (Holder& holder : read_holders(lock)) {
    const bool shares = part && holder.part;
    if (holder.file == own || (shares && !is_silent(holder))) continue;
    if (!shares && may_be_hidden(holder, kernel) && !(watched && is_silent(holder))) {
      rivals.push_back(std::move(holder));
    } else {
      fs::remove(holder.file, ignored);
    }
  }
  return rivals;
}

// These are byte-range locks, and not those of flock(2), for three reasons: they can be tested through a
// read-only descriptor even on NFS, each part can have a byte, and GPFS shares only these between nodes.
struct flock byte_range(LockPart part, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = part.value_or(0), .l_len = part ? 1 : 0};
}

KernelLock set_kernel_lock(const Descriptor& file, LockPart part, short type) {
  struct flock range = byte_range(part, type);
  if (::fcntl(file.get(), F_OFD_SETLK, &range) == 0) return KernelLock::Free;
  return errno == EAGAIN || errno == EACCES ? KernelLock::Held : KernelLock::Unsupported;
}

// The pause is random, so that two processes that gave way to each other do not do so again.
void pause_briefly() {
  constexpr unsigned kLongestMilliseconds = 400;
  std::this_thread::sleep_for(std::chrono::milliseconds(std::random_device()() % kLongestMilliseconds));
}

}  // namespace

// Failures are ignored, because the run reports a disk that it cannot write to when it stores a result.
class Heartbeat {
 public:
  Heartbeat(const fs::path& lock, LockPart part)
      : file_(heartbeat_folder(lock) / std::format("{}+{:08x}+{}", part ? std::to_string(*part) : "all",
                                                   std::random_device()(), host_name())) {
    beat();
    thread_ = std::jthread([this](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock waiting(mutex);
      std::condition_variable_any never;
      while (!never.wait_for(waiting, stop, kBeatInterval, [&] { return stop.stop_requested(); })) beat();
    });
  }
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat() {
    thread_ = {};
    std::error_code ignored;
    fs::remove(file_, ignored);
  }

  const fs::path& file() const { return file_; }

 private:
  // The file is made again if it was removed while this process was suspended. Its time is this node's, since
  // a cluster's nodes agree on the time, and its file server may not.
  void beat() const {
    std::error_code ignored;
    fs::create_directory(file_.parent_path(), ignored);
    const Descriptor made(file_, O_WRONLY | O_CREAT);
    fs::last_write_time(file_, FileClock::now(), ignored);
  }

  fs::path file_;
  std::jthread thread_;
};

FileLock::FileLock(fs::path path, LockPart part)
    : path_(std::move(path)), part_(part), file_(path_, O_RDWR | O_CREAT) {
  if (file_.get() < 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to " + path_.string());
}

FileLock::~FileLock() = default;

bool FileLock::try_lock() {
  const KernelLock kernel = set_kernel_lock(file_, part_, part_ ? F_RDLCK : F_WRLCK);
  if (kernel == KernelLock::Held) return false;
  std::map<fs::path, fs::file_time_type> first_beats;
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    const bool watched = std::chrono::steady_clock::now() - start > kShortestWatch;
    std::vector<Holder> rivals = find_rivals(path_, part_, kernel, watched);
    if (rivals.empty()) {
      // Each process looks again once its own heartbeat is there, so two cannot both find no rival.
      heartbeat_ = std::make_unique<Heartbeat>(path_, part_);
      rivals = find_rivals(path_, part_, kernel, watched, heartbeat_->file());
      if (rivals.empty()) return true;
      heartbeat_.reset();
    }
    for (const Holder& rival : rivals) {
      const fs::file_time_type first_beat =
          first_beats.try_emplace(rival.file, rival.last_beat).first->second;
      if (rival.last_beat == first_beat) continue;
      set_kernel_lock(file_, part_, F_UNLCK);
      return false;
    }
    pause_briefly();
  }
}

KernelLock test_kernel_lock(const fs::path& lock, LockPart part) {
  const Descriptor file(lock, O_RDONLY);
  struct flock range = byte_range(part, F_WRLCK);
  if (::fcntl(file.get(), F_OFD_GETLK, &range) != 0) return KernelLock::Unsupported;
  return range.l_type == F_UNLCK ? KernelLock::Free : KernelLock::Held;
}

bool is_held(const fs::path& path, LockPart part) {
  const KernelLock kernel = test_kernel_lock(path, part);
  return kernel == KernelLock::Held || std::ranges::any_of(read_holders(path), [&](const Holder& holder) {
           return (!part || !holder.part || holder.part == part) && may_be_hidden(holder, kernel) &&
                  !is_silent(holder);
         });
}

}  // namespace circuitsweep
