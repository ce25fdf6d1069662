#include "engine/mix_list.h"

#include <algorithm>
#include <span>

#include "kernels/backend.h"

namespace circuitsweep::engine {
namespace {

using kernels::MixJob;
using kernels::MixPiece;
using kernels::MixTerm;

// The slots, in ascending order, that jobs of at least `rows` rows read.
std::vector<std::int32_t> slots_read(const MixList& list, std::int32_t rows) {
  std::vector<char> read;
  for (const MixJob& job : list.jobs) {
    if (job.rows < rows) continue;
    for (const MixTerm& term : std::span(list.terms).subspan(job.first_term, job.terms)) {
      if (term.slot >= std::ssize(read)) read.resize(term.slot + 1);
      read[term.slot] = 1;
    }
  }
  std::vector<std::int32_t> slots;
  for (std::int32_t slot = 0; slot < std::ssize(read); ++slot) {
    if (read[slot] != 0) slots.push_back(slot);
  }
  return slots;
}

std::vector<MixPiece> whole_jobs(const std::vector<MixJob>& jobs) {
  std::vector<MixPiece> pieces(jobs.size());
  std::ranges::transform(jobs, pieces.begin(), [](const MixJob& job) {
    return MixPiece{.first_term = job.first_term, .terms = job.terms};
  });
  return pieces;
}

}  // namespace

MixGroups MixList::group(int batch) {
  if (batch == 0) return {whole_jobs(jobs)};
  const std::vector<std::int32_t> slots = slots_read(*this, 0);
  const std::int64_t batches = std::max<std::int64_t>(kernels::ceil_div(std::ssize(slots), batch), 1);
  std::vector<std::span<MixTerm>> rest;  // by job
  for (const MixJob& job : jobs) {
    const auto own = rest.emplace_back(std::span(terms).subspan(job.first_term, job.terms));
    std::ranges::stable_sort(own, {}, &MixTerm::slot);
  }
  std::vector<MixPiece> pieces;
  for (std::int64_t done = 1; done <= batches; ++done) {
    const std::int32_t last_slot = slots.empty() ? 0 : slots[std::ssize(slots) * done / batches - 1];
    for (std::int32_t job = 0; job < std::ssize(jobs); ++job) {
      const auto count =
          std::ranges::upper_bound(rest[job], last_slot, {}, &MixTerm::slot) - rest[job].begin();
      if (count == 0 && done > 1) continue;
      pieces.push_back({job, static_cast<std::int32_t>(rest[job].data() - terms.data()),
                        static_cast<std::int32_t>(count), done > 1});
      rest[job] = rest[job].subspan(count);
    }
  }
  const auto count = static_cast<int>(pieces.size());
  return {std::move(pieces), static_cast<int>(jobs.size()), count, slots_read(*this, rows)};
}

}  // namespace circuitsweep::engine
