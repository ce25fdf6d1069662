#include "results/folder.h"

#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <format>
#include <map>
#include <sstream>
#include <system_error>
#include <thread>

#include "base/files.h"
#include "base/hash.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

// The ranks of a run that was just killed take a moment to go.
constexpr int kLockAttempts = 30;
constexpr auto kLockPause = std::chrono::milliseconds(100);
constexpr std::size_t kHintDigits = 8;

// What a cell was computed from. The hints serve only to say what changed.
struct Claim {
  std::string trial;   // the folder holds the cell once it holds this
  std::string inputs;  // empty while the cell is pending
  std::string model_hint;
  std::string rows_hint;
  std::string drawn;  // its models and drawn rows, known before any stage; a stored claim may lack it

  bool contradicts(const Claim& now) const {
    return (!drawn.empty() && drawn != now.drawn) || (!now.inputs.empty() && inputs != now.inputs);
  }
};
using Claims = std::map<std::string, Claim>;  // by a hash of the cell's labels

Claims read_claims(const fs::path& out) {
  Claims claims;
  const StoredRecord record = read_record(StorePaths(out).cells).value_or(StoredRecord());
  for (const std::string& word : record.words) {
    std::istringstream fields(word);
    std::string cell;
    Claim claim;
    fields >> cell >> claim.trial >> claim.inputs >> claim.model_hint >> claim.rows_hint >> claim.drawn;
    claims.emplace_hint(claims.end(), cell, std::move(claim));
  }
  return claims;
}

Claim claim_of(const Plan& plan, const Cell& cell) {
  const Baseline& baseline = plan.baselines[cell.baseline];
  const Sample& sample = plan.samples[baseline.sample];
  Hasher drawn;
  drawn.add(sample.drawn_key);  // which covers the model's key
  if (cell.discovery != kNone) drawn.add(plan.samples[cell.discovery].drawn_key);
  Claim claim{.trial = plan.trials[cell.raw == kNone ? baseline.full : cell.raw].key,
              .model_hint = model_key(*plan.inputs, sample.model).substr(0, kHintDigits),
              .rows_hint = sample.drawn_key.substr(0, kHintDigits),
              .drawn = drawn.hex()};
  if (!cell.is_pending())
    claim.inputs = cell.raw == kNone ? Hasher().add(cell.obstacle).hex() : plan.trials[cell.raw].inputs;
  return claim;
}

// The keys of a model that is not fetched yet are not final.
bool keys_are_final(const Plan& plan, const Cell& cell) {
  const auto hashed = [&](int sample) {
    return sample == kNone || !plan.inputs->models[plan.samples[sample].model].hash.empty();
  };
  return hashed(plan.baselines[cell.baseline].sample) && hashed(cell.discovery);
}

// Calls visit(cell, its name among the claims, its claim).
template <class Visit>
void for_each_claim(const Plan& plan, Visit visit) {
  for (const Cell& cell : plan.cells) {
    Hasher name;
    for (const std::string& label : cell_labels(plan, cell)) name.add(label);
    if (plan.is_smallest(cell)) name.add(plan.job().threshold).add(plan.job().criterion);
    visit(cell, name.hex(), claim_of(plan, cell));
  }
}

// As publish_file names them, and a user would not.
bool is_temporary(const fs::path& path) {
  constexpr std::size_t kRandomDigits = 16;
  return path.extension() == kTemporarySuffix && path.stem().extension().string().size() == 1 + kRandomDigits;
}

std::string_view what_changed(const Claim& stored, const Claim& now) {
  if (stored.model_hint != now.model_hint)
    return "other weights, another dtype or device, or another version of the engine";
  if (stored.rows_hint != now.rows_hint) return "other rows or tokens";
  return "another circuit, other discovery rows or settings, or other means";
}

// Makes the store's folders, and opens its lock file.
Descriptor open_store(const fs::path& out) {
  const StorePaths paths(out);
  for (const char* name : {"sweep.csv", "summary.csv", "curves.csv", "baselines.csv", "minimality.csv",
                           "differences.csv", "stability.csv", "overlap.csv", "transfer.csv", "results.h5",
                           "manifest.json", "report.md", "report.html"}) {
    if (fs::exists(out / name) && !fs::exists(paths.root)) {
      throw InputError(
          std::format("{} is not from a store in that folder, and would be overwritten; choose another --out",
                      (out / name).string()));
    }
  }
  for (const fs::path& folder : {paths.scores, paths.values, paths.parts, paths.progress}) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) throw std::system_error(error, "cannot make the output folder " + out.string());
  }
  return {paths.lock, O_RDWR | O_CREAT};
}

}  // namespace

FolderLock::FolderLock(const fs::path& out, bool shared) : file_(open_store(out)) {
  if (file_.get() < 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to " + out.string());
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (::flock(file_.get(), (shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    std::this_thread::sleep_for(kLockPause);
  }
  throw InputError(std::format("{}: another run is using this folder; wait for it, or choose another --out",
                               out.string()));
}

std::optional<bool> folder_in_use(const fs::path& out) {
  const Descriptor file(StorePaths(out).lock, O_RDONLY);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return false;
  return errno == EWOULDBLOCK ? std::optional(true) : std::nullopt;
}

void check_stored_cells(const Plan& plan, const Results& results, const fs::path& out) {
  const Claims claims = read_claims(out);
  if (claims.empty()) return;
  for_each_claim(plan, [&](const Cell& cell, const std::string& name, const Claim& claim) {
    const auto stored = claims.find(name);
    if (stored == claims.end() || !stored->second.contradicts(claim)) return;
    if (!results.has_trial(stored->second.trial) || !keys_are_final(plan, cell)) return;
    throw InputError(
        std::format("{} holds the cell {}, computed from {}; choose another --out, or remove that folder",
                    out.string(), describe(cell_labels(plan, cell)), what_changed(stored->second, claim)));
  });
}

void claim_cells(const Plan& plan, const fs::path& out) {
  Claims claims = read_claims(out);
  bool changed = false;
  for_each_claim(plan, [&](const Cell& cell, const std::string& name, const Claim& claim) {
    if (cell.is_pending() || (claims[name].inputs == claim.inputs && claims[name].drawn == claim.drawn))
      return;
    claims[name] = claim;
    changed = true;
  });
  if (!changed) return;
  StoredRecord record;
  for (const auto& [name, claim] : claims) {
    record.words.push_back(std::format("{} {} {} {} {} {}", name, claim.trial, claim.inputs, claim.model_hint,
                                       claim.rows_hint, claim.drawn));
  }
  write_record(StorePaths(out).cells, record);
}

void remove_leftovers(const fs::path& out) {
  const StorePaths paths(out);
  std::error_code ignored;
  for (const fs::path& folder :
       {out, out / "circuits", paths.root, paths.scores, paths.values, paths.parts, paths.progress}) {
    for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
      if (folder == paths.parts || is_temporary(path)) fs::remove(path, ignored);
    }
  }
}

}  // namespace circuitsweep
