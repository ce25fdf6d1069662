#include "engine/mix_list.h"

#include <ranges>
#include <span>

#include "kernels/portable/kernel.h"

namespace circuitsweep::engine {

MixGroups MixList::group(int slots_at_once) {
  using kernels::MixJob;
  using kernels::MixTerm;
  MixGroups groups;
  if (slots_at_once == 0) {
    for (const MixJob& job : jobs)
      groups.pieces.push_back({.first_term = job.first_term, .terms = job.terms});
    return groups;
  }

  std::vector<std::span<MixTerm>> rest;  // by job: the terms that are in no piece yet
  std::vector<std::int32_t> rows_read;   // by slot: the most rows that a job reads
  for (const MixJob& job : jobs) {
    rest.push_back(std::span(terms).subspan(job.first_term, job.terms));
    std::ranges::stable_sort(rest.back(), {}, &MixTerm::slot);
    for (const MixTerm& term : rest.back()) {
      if (term.slot >= std::ssize(rows_read)) rows_read.resize(term.slot + 1);
      rows_read[term.slot] = std::max(rows_read[term.slot], job.rows.count);
    }
  }
  const std::int32_t all_rows = rows_of_jobs(jobs);
  std::vector<std::int32_t> slots;
  for (std::int32_t slot = 0; slot < std::ssize(rows_read); ++slot) {
    if (rows_read[slot] > 0) slots.push_back(slot);
    if (rows_read[slot] == all_rows) groups.prefetched.push_back(slot);
  }

  const std::int64_t rounds = std::max<std::int64_t>(kernels::ceil_div(std::ssize(slots), slots_at_once), 1);
  for (std::int64_t done = 1; done <= rounds; ++done) {
    const std::int32_t last_slot = slots.empty() ? 0 : slots[std::ssize(slots) * done / rounds - 1];
    for (const auto [job, left] : std::views::enumerate(rest)) {
      const auto count = std::ranges::upper_bound(left, last_slot, {}, &MixTerm::slot) - left.begin();
      // Even an empty first piece is needed, since it starts the sum from the base input.
      if (count == 0 && done > 1) continue;
      groups.pieces.push_back({.job = static_cast<std::int32_t>(job),
                               .first_term = static_cast<std::int32_t>(left.data() - terms.data()),
                               .terms = static_cast<std::int32_t>(count),
                               .continues = done > 1});
      left = left.subspan(count);
    }
  }
  groups.jobs_each = static_cast<int>(jobs.size());
  groups.pieces_each = static_cast<int>(groups.pieces.size());
  return groups;
}

}  // namespace circuitsweep::engine
