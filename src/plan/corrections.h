#pragma once

#include <array>
#include <cstddef>
#include <ranges>
#include <set>
#include <string_view>

// A correction changed what some cells compute, for the same job. A plan without any has the keys that
// release 0.1.0 stored. That is how a folder's outdated cells are told from cells of other inputs, and how
// `verify` can still check them, unless their algorithm is gone.
namespace circuitsweep {

enum class Correction { UnsplitDuplicates, HeldOutMeans, ExactKl, StricterSearch, ListedEdgesOnly, SoftFit };
using Corrections = std::set<Correction>;

struct CorrectionTraits {
  Correction value;
  std::string_view reason;  // why a stored cell is computed anew
};

inline constexpr auto kCorrections = std::to_array<CorrectionTraits>({
    {Correction::UnsplitDuplicates, "identical pairs were split between discovery and evaluation"},
    {Correction::HeldOutMeans, "their means included the rows that they ablate"},
    {Correction::ExactKl, "`exact` ranked by the rounding errors of `kl`"},
    {Correction::StricterSearch, "the search for the smallest size is stricter now"},
    {Correction::ListedEdgesOnly, "edges that their score file does not list were ranked"},
    {Correction::SoftFit, "`fit` trains in another way now"},
});

// How many corrections the last release had whose manifest did not record their number.
inline constexpr std::size_t kUnrecordedCorrectionCount = 5;

// For each earlier release that computed some cell differently: how many of kCorrections it had. A release
// that adds corrections also adds the count before them.
inline constexpr auto kEarlierCorrectionCounts = std::to_array<std::size_t>({0, kUnrecordedCorrectionCount});
static_assert(kEarlierCorrectionCounts.back() < kCorrections.size());

inline Corrections first_corrections(std::size_t count) {
  return {std::from_range,
          kCorrections | std::views::take(count) | std::views::transform(&CorrectionTraits::value)};
}
inline Corrections all_corrections() { return first_corrections(kCorrections.size()); }

}  // namespace circuitsweep
