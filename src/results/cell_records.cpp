#include "results/cell_records.h"

#include <format>
#include <map>
#include <ranges>
#include <sstream>

#include "base/hash.h"
#include "base/log.h"
#include "circuitsweep/error.h"
#include "plan/keys.h"
#include "plan/labels.h"
#include "results/stages.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kHintDigits = 8;

// Each record is stored as one line: the cell's id and then these hashes, with spaces between them.
struct CellRecord {
  std::string trial;       // the folder holds the cell once it holds the trial with this key
  std::string inputs;      // of all that the cell depends on; empty while it is pending
  std::string model_hint;  // the two hints serve only to tell the user what changed
  std::string rows_hint;
  std::string drawn;  // of its models and its drawn rows, which are known even while it is pending

  // A record that an early release stored has no `drawn`.
  bool contradicts(const CellRecord& now) const {
    return (!drawn.empty() && drawn != now.drawn) || (!now.inputs.empty() && inputs != now.inputs);
  }
  bool is_same(const CellRecord& other) const { return inputs == other.inputs && drawn == other.drawn; }
};

// A searched size under another threshold or criterion is another cell, although its labels are the same.
std::string cell_id(const Plan& plan, const Cell& cell) {
  Hasher hasher;
  if (cell.grid) {
    const MapLabels labels = map_labels_of(plan, cell);
    for (const std::string& label : label_texts(labels)) hasher.add(label);
    return hasher.add(labels.position.value_or(0).index()).hex();  // a position's name may look like a number
  }
  for (const std::string& label : label_texts(labels_of(plan, cell))) hasher.add(label);
  if (plan.is_smallest(cell)) hasher.add(plan.job().threshold).add(plan.job().criterion);
  return hasher.hex();
}

std::map<std::string, CellRecord> read_cell_records(const std::filesystem::path& out) {
  std::map<std::string, CellRecord> records;
  for (const std::string& line : read_record(StorePaths(out).cells).value_or(StoredRecord()).words) {
    std::string id;
    CellRecord record;
    std::istringstream(line) >> id >> record.trial >> record.inputs >> record.model_hint >>
        record.rows_hint >> record.drawn;
    records.emplace_hint(records.end(), id, std::move(record));
  }
  return records;
}

CellRecord record_of(const Plan& plan, const Cell& cell) {
  const Sample& rows = plan.evaluated_rows(cell);
  Hasher drawn;
  drawn.add(rows.drawn_key);  // a sample's key covers its model's key
  if (cell.discovery) drawn.add(plan.samples[*cell.discovery].drawn_key);
  CellRecord record{.trial = plan.main_trial(cell).key,
                    .model_hint = model_key(*plan.inputs, rows.site.model).substr(0, kHintDigits),
                    .rows_hint = rows.drawn_key.substr(0, kHintDigits),
                    .drawn = drawn.hex()};
  if (cell.is_pending()) return record;
  record.inputs = cell.raw ? plan.trials[*cell.raw].inputs_key : Hasher().add(cell.state).hex();
  if (const std::string_view answers = answers_read(rows, plan.metric_of(cell)); !answers.empty())
    record.inputs = Hasher().add(record.inputs).add(answers).hex();
  return record;
}

// A cell's keys are not final while the weights of one of its models are still to be fetched.
bool keys_are_final(const Plan& plan, const Cell& cell) {
  const auto is_hashed = [&](const Sample& rows) {
    return !plan.inputs->models[rows.site.model].hash.empty();
  };
  return is_hashed(plan.evaluated_rows(cell)) &&
         (!cell.discovery || is_hashed(plan.samples[*cell.discovery]));
}

std::string_view what_changed(const Cell& cell, const CellRecord& stored, const CellRecord& now) {
  if (stored.model_hint != now.model_hint)
    return "other weights, another dtype or device, or another version of the engine";
  if (stored.rows_hint != now.rows_hint) return "other rows or tokens";
  if (cell.grid) return "other answers, or other rows that `keep` kept";
  return "another circuit, other discovery rows or settings, other means or answers, or another version of "
         "its method";
}

// The same job under other corrections, as far as the folder's probes settle it. Its circuits have the same
// cells.
Plan with_corrections(const Plan& plan, Corrections corrections, const std::filesystem::path& out) {
  Plan other = make_plan(plan.inputs, {}, std::move(corrections));
  settle(other, out);
  return other;
}

// The same job as an earlier release planned it, and the stored cells that are still that release's.
struct EarlierPlan {
  Plan plan;
  Indices<Cell> outdated;

  bool made(Index<Cell> index, const CellRecord& stored) const {
    const Cell& cell = plan.cells[index];
    return !cell.is_pending() && !stored.contradicts(record_of(plan, cell));
  }
};

std::vector<EarlierPlan> earlier_plans(const Plan& plan, const std::filesystem::path& out) {
  std::vector<EarlierPlan> plans;
  plans.reserve(kEarlierCorrectionCounts.size());
  for (const std::size_t count : kEarlierCorrectionCounts)
    plans.push_back({.plan = with_corrections(plan, first_corrections(count), out)});
  return plans;
}

// Says of each later correction which of the outdated cells it changes.
void log_outdated(const EarlierPlan& earlier, const std::filesystem::path& out) {
  constexpr std::size_t kMostListed = 20;
  const auto& [uncorrected, cells] = earlier;
  if (cells.empty()) return;
  for (const auto& [correction, reason] : kCorrections) {
    Corrections corrections = uncorrected.corrections;
    if (!corrections.insert(correction).second) continue;
    const Plan corrected = with_corrections(uncorrected, std::move(corrections), out);
    Indices<Cell> changed = cells;
    std::erase_if(changed, [&](Index<Cell> cell) {
      return record_of(corrected, corrected.cells[cell])
          .is_same(record_of(uncorrected, uncorrected.cells[cell]));
    });
    if (changed.empty()) continue;
    log_line(std::format("stored cells that are computed anew, because {}: {}", reason, changed.size()));
    for (const Index<Cell> cell : changed | std::views::take(kMostListed))
      log_line("  " + describe(corrected, corrected.cells[cell]));
    if (changed.size() > kMostListed) log_line(std::format("  and {} more", changed.size() - kMostListed));
  }
}

}  // namespace

void check_stored_cells(const Plan& plan, const Results& results, const std::filesystem::path& out) {
  const auto records = read_cell_records(out);
  if (records.empty()) return;
  std::vector<EarlierPlan> earlier;  // made only if a cell needs them
  for (const Index<Cell> index : plan.cells.indices()) {
    const Cell& cell = plan.cells[index];
    const auto stored = records.find(cell_id(plan, cell));
    if (stored == records.end() || !results.has_trial(stored->second.trial)) continue;
    const CellRecord now = record_of(plan, cell);
    if (!stored->second.contradicts(now) || !keys_are_final(plan, cell)) continue;
    // No earlier release made maps, and one that draws other rows would give them other cells.
    if (earlier.empty() && !cell.grid) earlier = earlier_plans(plan, out);
    const auto maker = std::ranges::find_if(
        earlier, [&](const EarlierPlan& one) { return !cell.grid && one.made(index, stored->second); });
    if (maker == earlier.end()) {
      throw InputError(
          std::format("{} holds the cell {}, computed from {}; choose another --out, or remove that folder",
                      out.string(), describe(plan, cell), what_changed(cell, stored->second, now)));
    }
    if (!cell.is_pending()) maker->outdated.push_back(index);  // a pending cell has its turn in a later stage
  }
  for (const EarlierPlan& one : earlier) log_outdated(one, out);
}

void record_cells(const Plan& plan, const std::filesystem::path& out) {
  auto records = read_cell_records(out);
  bool changed = false;
  for (const Cell& cell : plan.cells) {
    if (cell.is_pending()) continue;
    CellRecord now = record_of(plan, cell);
    CellRecord& stored = records[cell_id(plan, cell)];
    if (stored.is_same(now)) continue;
    stored = std::move(now);
    changed = true;
  }
  if (!changed) return;
  StoredRecord file;
  for (const auto& [id, record] : records) {
    const auto& [trial, inputs, model_hint, rows_hint, drawn] = record;
    file.words.push_back(std::format("{} {} {} {} {} {}", id, trial, inputs, model_hint, rows_hint, drawn));
  }
  write_record(StorePaths(out).cells, file);
}

}  // namespace circuitsweep
