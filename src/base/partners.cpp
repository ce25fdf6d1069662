#include "base/partners.h"

#include <algorithm>
#include <ranges>
#include <span>

namespace circuitsweep {
namespace {

// Consecutive tokens that both prompts have.
struct CommonRun {
  int clean = 0;  // where it starts in each prompt
  int corrupted = 0;
  int count = 0;

  int first(Side side) const { return side == Side::Clean ? clean : corrupted; }
};

// The longest run that lies within both spans. Among equally long runs, it is the earliest.
CommonRun longest_run(const Pair& pair, NamedSpans within) {
  CommonRun longest;
  // lengths[j + 1] is the length of the run that ends at the present clean token and the j-th corrupted one.
  std::vector<int> lengths(within.corrupted.count + 1);
  std::vector<int> previous = lengths;
  for (int clean = within.clean.first; clean < within.clean.end(); ++clean) {
    std::swap(lengths, previous);
    for (int j = 0; j < within.corrupted.count; ++j) {
      const int corrupted = within.corrupted.first + j;
      const int length = lengths[j + 1] =
          pair.clean[clean] == pair.corrupted[corrupted] ? previous[j] + 1 : 0;
      if (length > longest.count)
        longest = {.clean = clean + 1 - length, .corrupted = corrupted + 1 - length, .count = length};
    }
  }
  return longest;
}

NamedSpans between(CommonRun before, CommonRun after) {
  const auto span = [&](Side side) {
    const int first = before.first(side) + before.count;
    return Span{.first = first, .count = after.first(side) - first};
  };
  return {.clean = span(Side::Clean), .corrupted = span(Side::Corrupted)};
}

// In order: the common start, the runs in between, and the common end. The first and the last may be empty.
std::vector<CommonRun> common_runs(const Pair& pair) {
  const auto clean = std::span(pair.clean).first(pair.written_length(Side::Clean));
  const auto corrupted = std::span(pair.corrupted).first(pair.written_length(Side::Corrupted));
  const auto matching = [](const auto& a, const auto& b) {
    return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
  };
  const int start = matching(clean, corrupted);
  const int end = pair.answers.shared + matching(clean.subspan(start) | std::views::reverse,
                                                 corrupted.subspan(start) | std::views::reverse);
  std::vector<CommonRun> runs{{.count = start},
                              {.clean = static_cast<int>(pair.clean.size()) - end,
                               .corrupted = static_cast<int>(pair.corrupted.size()) - end,
                               .count = end}};
  for (auto next = runs.begin() + 1; next != runs.end();) {
    const CommonRun found = longest_run(pair, between(next[-1], *next));
    next = found.count > 0 ? runs.insert(next, found) : next + 1;
  }
  return runs;
}

}  // namespace

std::vector<int> partners(const Pair& pair, Side side) {
  if (pair.has_equal_lengths())
    return {std::from_range, std::views::iota(0, static_cast<int>(pair.clean.size()))};
  std::vector<int> found;
  int gap_first = 0;  // in the other prompt: where the differing span before the next run starts
  for (const CommonRun run : common_runs(pair)) {
    const int gap_end = run.first(other(side));
    const int surplus_partner = gap_first < gap_end ? gap_first : std::max(gap_first - 1, 0);
    for (auto from_end = run.first(side) - static_cast<int>(found.size()); from_end > 0; --from_end)
      found.push_back(std::max(gap_end - from_end, surplus_partner));
    found.append_range(std::views::iota(gap_end, gap_end + run.count));
    gap_first = gap_end + run.count;
  }
  // The metric is read at the last token. Were its partner an earlier token, as it would be where one prompt
  // starts the other, fixing every edge would change nothing.
  found[pair.written_length(side) - 1] = pair.written_length(other(side)) - 1;
  return found;
}

std::optional<Span> named_span(const Pair& pair, const std::string& name, Side side) {
  if (const auto spans = pair.spans.find(name); spans != pair.spans.end())
    return side == Side::Clean ? spans->second.clean : spans->second.corrupted;
  const auto found = pair.positions.find(name);
  if (found == pair.positions.end()) return std::nullopt;
  if (side == Side::Clean || pair.has_equal_lengths()) return Span{.first = found->second};
  return Span{.first = partners(pair, Side::Clean).at(found->second)};
}

}  // namespace circuitsweep
