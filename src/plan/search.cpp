#include "plan/search.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kGrowth = 4;  // the ratio of one size to the next in the first stage
constexpr std::size_t kParts = 8;   // a later stage cuts the remaining range into this many parts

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

}  // namespace circuitsweep
