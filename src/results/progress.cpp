#include "results/progress.h"

#include <algorithm>
#include <ctime>
#include <format>

#include "base/files.h"
#include "base/json.h"
#include "store/record.h"

namespace circuitsweep {
namespace fs = std::filesystem;

// NOLINTBEGIN(misc-use-anonymous-namespace): the JSON library finds these in RunState's namespace
static void to_json(Json& json, RunState state) { json = name_in(kRunStates, state); }
static void from_json(const Json& json, RunState& state) {
  state = value_in(kRunStates, json.get<std::string>()).value();
}
// NOLINTEND(misc-use-anonymous-namespace)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Shard, index, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Progress, plan, shard, device, state, cells, cells_at_start,
                                                units, units_done, fraction, seconds, trainings, updated,
                                                failures, failed_cells)

std::string Progress::summary() const {
  std::string text = std::format("{} of {} units", units_done, units);
  if (trainings.size() == 1) text += std::format(" ({})", trainings.front());
  if (trainings.size() > 1) text += std::format(" ({} trainings)", trainings.size());
  if (fraction > 0 && fraction < 1)
    text += std::format(", {} left", format_duration(seconds * (1 - fraction) / fraction));
  return text;
}

void write_progress(const fs::path& out, const Progress& progress) {
  Json json = progress;
  json["updated"] = std::time(nullptr);
  write_record(StorePaths(out).progress / std::to_string(progress.shard.index),
               {.words = {json.dump(-1, ' ', false, Json::error_handler_t::replace)}});
}

std::vector<Progress> read_progress(const fs::path& out) {
  std::vector<Progress> all;
  Progress latest;
  auto latest_time = fs::file_time_type::min();
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(StorePaths(out).progress, absent)) {
    if (path.extension() == kTemporarySuffix) continue;
    const std::optional<StoredRecord> record = read_record(path);
    if (!record) continue;
    all.push_back(Json::parse(record->words.at(0)));
    if (const auto time = fs::last_write_time(path, absent); time >= latest_time) {
      latest_time = time;
      latest = all.back();
    }
  }
  std::erase_if(all, [&](const Progress& other) {
    return other.plan != latest.plan || other.shard.count != latest.shard.count;
  });
  std::ranges::sort(all, {}, [](const Progress& progress) { return progress.shard.index; });
  return all;
}

std::string format_duration(double seconds) {
  if (seconds < 120) return std::format("{:.0f} s", seconds);
  if (seconds < 7200) return std::format("{:.0f} min", seconds / 60);
  return std::format("{:.1f} h", seconds / 3600);
}

}  // namespace circuitsweep
