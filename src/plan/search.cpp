#include "plan/search.h"

#include <algorithm>
#include <limits>

#include "plan/builder.h"
#include "stats/faithfulness.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kGrowth = 4;         // the ratio of one size to the next in the first stage
constexpr std::size_t kParts = 8;          // a later stage cuts the remaining range into this many parts
constexpr std::size_t kGuessedSize = 100;  // stands for `smallest` in estimates

std::vector<std::size_t> first_sizes(std::size_t members) {
  std::vector<std::size_t> sizes;
  for (std::size_t size = 1; size < members; size *= kGrowth) sizes.push_back(size);
  sizes.push_back(members);
  return sizes;
}

std::vector<std::size_t> sizes_between(std::size_t low, std::size_t high) {
  std::vector<std::size_t> sizes;
  for (std::size_t part = 1; part < kParts; ++part) {
    const std::size_t size = low + (high - low) * part / kParts;
    if (size > (sizes.empty() ? low : sizes.back())) sizes.push_back(size);
  }
  return sizes;
}

// A search only chooses a size, and the verdict comes from the evaluation rows. So it goes on even with too
// few pairs, or with a model that cannot do the task. A circuit must be above chance only if the model is.
bool passes_search(Findings findings, double threshold, bool strict) {
  if (!strict || findings.task.capable != true) findings.above_chance.reset();
  findings.task = {.distinct_pairs = kFewestPairs};
  return decide_verdict(findings, threshold).verdict == Verdict::Met;
}

// Resamples the rows as if no two were identical.
Bootstrap bootstrap_of_rows(const Sample& sample) {
  return {source_rows(sample), std::vector<PairId>(std::from_range, sample.rows)};
}

}  // namespace

SizeSearch search_size(std::size_t members, const std::function<std::optional<bool>(std::size_t)>& passes) {
  SizeSearch search;
  std::size_t failing = 0;
  for (std::vector<std::size_t> sizes = first_sizes(members); !sizes.empty();
       sizes = sizes_between(failing, search.found.value_or(failing))) {
    for (auto size = sizes.begin(); size != sizes.end(); ++size) {
      const std::optional<bool> passed = passes(*size);
      if (!passed) return {.untried = {size, sizes.end()}};
      if (*passed) {
        search.found = *size;
        break;
      }
      failing = *size;
    }
  }
  return search;
}

Provisional<std::size_t> PlanBuilder::smallest_size(RankedCircuit ranked, Anchors anchors, int metric) {
  const Condition& condition = plan_.conditions[anchors.condition];
  const Sample& sample = plan_.samples[condition.sample];
  const bool strict = plan_.corrections.contains(Correction::StricterSearch);
  const Bootstrap bootstrap = strict ? Bootstrap::of(sample.pairs) : bootstrap_of_rows(sample);
  const auto has_run = [&](Index<Trial> probe) { return probe_values(probe, metric) != nullptr; };
  const auto mean = [&](Index<Trial> probe) {
    Resampled resampled = bootstrap.mean(*probe_values(probe, metric));
    if (!strict) resampled.effective_pairs = std::numeric_limits<double>::infinity();  // widens no interval
    return resampled;
  };
  const auto probe_of_size = [&](std::size_t count) {
    ranked.count = count;
    return trial({.condition = anchors.condition, .circuit = ranked});
  };
  Indices<Trial> probes{anchors.clean, anchors.corrupt, anchors.empty, anchors.full};
  std::optional<Terms> terms;
  if (std::ranges::all_of(probes, has_run))
    terms = Terms{mean(anchors.clean), mean(anchors.corrupt), mean(anchors.empty), mean(anchors.full)};

  const std::size_t members = member_count(plan_.scores[ranked.scores].graph, ranked.level);
  const TestSetup setup{.intervention = condition.intervention,
                        .metric = condition.metrics[metric],
                        .chance = chance_of(condition.metrics[metric], sample.pairs),
                        .criterion = job_.criterion,
                        .threshold = job_.threshold};
  bool finite = true;
  const SizeSearch search = search_size(members, [&](std::size_t count) -> std::optional<bool> {
    const Index<Trial> raw = probe_of_size(count);
    if (!terms || !has_run(raw)) return std::nullopt;
    terms->raw = mean(raw);
    const Faithfulness result = faithfulness(*terms, setup);
    finite = finite && result.status != ScoreStatus::NotFinite;
    return finite && passes_search(result.findings, job_.threshold, strict);
  });
  if (!finite) return {.state = CellState::NotFinite};
  if (search.found) return {*search.found};
  if (search.untried.empty()) return {.state = CellState::NoSize};
  for (const std::size_t count : search.untried) probes.push_back(probe_of_size(count));
  return {std::min(members, kGuessedSize), CellState::Pending, std::move(probes)};
}

}  // namespace circuitsweep
