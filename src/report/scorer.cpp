#include "report/scorer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace circuitsweep {
namespace {

constexpr std::size_t kHeldBytes = std::size_t{64} << 20;

}  // namespace

std::vector<std::int64_t> source_rows(const Sample& sample) {
  std::vector<std::int64_t> rows(sample.pairs.size());
  std::ranges::transform(sample.pairs, rows.begin(), &Pair::row);
  return rows;
}

Scorer::Scorer(const Plan& plan, Results& results, Failures failures)
    : plan_(plan),
      results_(results),
      failures_(std::move(failures)),
      bootstraps_(kHeldBytes),
      baselines_(kHeldBytes) {}

const std::string* Scorer::failure(const Cell& cell) const {
  if (failures_.empty() || results_.has_cell(cell)) return nullptr;
  std::vector<std::string> keys;
  if (const int source = plan_.scores_of(cell); source != kNone) keys.push_back(plan_.scores[source].key);
  for (const int trial : trials_of(plan_, cell)) keys.push_back(plan_.trials[trial].key);
  for (const std::string& key : keys) {
    if (const auto found = failures_.find(key); found != failures_.end()) return &found->second;
  }
  return nullptr;
}

bool Scorer::is_settled(const Cell& cell) const {
  return results_.has_cell(cell) || failure(cell) != nullptr;
}
bool Scorer::is_measured(const Cell& cell) const { return cell.raw != kNone && failure(cell) == nullptr; }

const Bootstrap& Scorer::bootstrap(int sample) {
  const std::string key = std::to_string(sample);
  if (const Bootstrap* held = bootstraps_.find(key)) return *held;
  const std::vector<std::int64_t> rows = source_rows(plan_.samples[sample]);
  return bootstraps_.insert(key, Bootstrap(rows), rows.size() * kResamples);
}

const Terms& Scorer::baseline_terms(const Cell& cell) {
  const std::string key = fmt::format("{} {}", cell.baseline, cell.metric);
  if (const Terms* held = baselines_.find(key)) return *held;
  const Baseline& baseline = plan_.baselines[cell.baseline];
  const auto mean = [&](int trial) {
    return bootstrap(baseline.sample).mean(results_.measured(trial, cell.metric).values);
  };
  return baselines_.insert(
      key, {mean(baseline.clean), mean(baseline.corrupt), mean(baseline.empty), mean(baseline.full)},
      4 * kResamples * sizeof(double));
}

ScoredCell Scorer::score(const Cell& cell) {
  const int sample = plan_.baselines[cell.baseline].sample;
  ScoredCell scored{.examples = plan_.samples[sample].pairs.size(), .dropped = plan_.samples[sample].dropped};
  if (const std::string* reason = failure(cell)) {
    scored.status = std::string(kFailedStatus) + *reason;
  } else if (cell.raw == kNone) {
    scored.status = "no circuit: eap has no signal under kl (use eap-ig)";
  } else {
    const Measured raw = results_.measured(cell.raw, cell.metric);
    scored.terms = baseline_terms(cell);
    scored.terms->raw = bootstrap(sample).mean(raw.values);
    scored.nodes = raw.nodes;
    scored.edges = raw.edges;
  }
  return scored;
}

}  // namespace circuitsweep
