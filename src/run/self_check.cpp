#include "run/self_check.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <ranges>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "engine/random_weights.h"
#include "gpu/runtime.h"
#include "run/messages.h"

namespace circuitsweep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reading, name, values, tolerance)

namespace {

constexpr std::size_t kKnownValues = std::size_t{1} << 16;

// Numbers of 50 bits, which a sum in floating point or in 32 bits would not keep.
std::vector<std::int64_t> known_values(int seed) {
  Random random(seed);
  std::vector<std::int64_t> values(kKnownValues);
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(random.next()) >> 14;
  return values;
}

// Empty if the values are the expected ones.
std::string wrong_values(std::string_view transfer, const std::vector<std::int64_t>& found,
                         const std::vector<std::int64_t>& expected) {
  const auto [value, wanted] = std::ranges::mismatch(found, expected);
  if (value == found.end()) return {};
  return std::format("{} gave {} in place of {}, at element {}", transfer, *value, *wanted,
                     value - found.begin());
}

std::string check_sum(const RankContext& rank) {
  const int ranks = rank.group.size();
  std::vector<std::int64_t> values = known_values(0);
  std::vector<std::int64_t> expected = values;
  for (std::int64_t& value : values) value += rank.group.rank();
  for (std::int64_t& value : expected) value = ranks * value + std::int64_t{ranks} * (ranks - 1) / 2;
  rank.collective->sum(values);
  return wrong_values("a sum over the ranks", values, expected);
}

std::string check_broadcast(const RankContext& rank) {
  std::vector<std::int64_t> values = known_values(rank.group.rank());
  const gpu::Region host{.data = values.data(), .bytes = std::span(values).size_bytes()};
  const std::shared_ptr<void> memory = gpu::runtime().allocate(rank.device.index, host.bytes);
  const gpu::Region card{.data = memory.get(), .bytes = host.bytes};
  gpu::runtime().copy(rank.device.index, host, card);
  rank.collective->broadcast({static_cast<std::byte*>(card.data), card.bytes});
  gpu::runtime().copy(rank.device.index, card, host);
  return wrong_values("a broadcast from rank 0", values, known_values(0));
}

// Gathers the faults of the ranks that have one.
std::vector<std::string> faults_of_ranks(const RankContext& rank, const std::string& fault) {
  std::vector<std::string> faults;
  for (const auto [index, text] : std::views::enumerate(rank.group.all_gather(fault))) {
    if (text.empty()) continue;
    const std::string place = rank.cards.empty() ? "" : ", " + describe(rank.cards[index]);
    faults.push_back(std::format("on rank {}{}, {}", index, place, text));
  }
  return faults;
}

void end_job_on_faults(const std::vector<std::string>& faults) {
  if (faults.empty()) return;
  const std::string others =
      faults.size() > 1 ? std::format(" ({} ranks failed it)", faults.size()) : std::string();
  throw GroupError(std::format("the self-check failed{}: {}. This run stores no result from these GPUs; run "
                               "`circuitsweep doctor`, and use other cards or `device: cpu`",
                               others, faults.front()),
                   /*input=*/false);
}

}  // namespace

std::vector<std::string> check_transfers(const RankContext& rank) {
  const std::string sum = check_sum(rank);
  const std::string broadcast = rank.card() ? check_broadcast(rank) : "";
  return faults_of_ranks(rank, sum.empty() ? broadcast : sum);
}

// Only rank 0 holds the model in host memory, since a GPU job may have little of that for each rank. It
// computes in float32, because many processors have no bfloat16 products, or only very slow ones.
CardsCheck check_cards(const RankContext& rank, const CheckModel& model) {
  const Group& group = rank.group;
  std::optional<Weights> weights;
  together(group, [&] {
    weights = weights_of_one_repeated_layer(model.architecture, model.precision, rank.device);
    if (group.is_root()) fill_randomly(*weights);
  });
  rank.collective->broadcast(weights->bytes());
  const std::vector<Reading> expected = from_root(group, [&] {
    const Weights host = weights_of_one_repeated_layer(model.architecture, Precision::Float32, Device());
    fill_randomly(host);
    return take_readings(model, host, rank.threads);
  });

  double greatest = 0;
  std::string fault;
  try {
    const std::vector<Reading> found = take_readings(model, *weights, rank.threads);
    for (const auto [wanted, reading] : std::views::zip(expected, found)) {
      const double gap = gap_between(wanted, reading);
      greatest = std::max(greatest, gap);
      if (gap <= wanted.tolerance || !fault.empty()) continue;
      fault = std::format("the {} of {} differ from the CPU's by {:.2g} of their size, where {:g} is allowed",
                          reading.name, model.name(), gap, wanted.tolerance);
    }
  } catch (const std::runtime_error& error) {
    fault = std::format("{} failed: {}", model.name(), error.what());
  }
  return {.gap = std::ranges::max(from_every_rank(group, greatest)), .faults = faults_of_ranks(rank, fault)};
}

void SelfCheck::require(const Plan& plan, const Work& work) {
  if (!rank_.card()) return;
  const auto start = std::chrono::steady_clock::now();
  const std::size_t passed_before = passed_.size();
  for (const int index : work.models()) {
    CheckModel model = CheckModel::like(plan.architecture(index), plan.job().models[index].dtype);
    if (std::ranges::contains(passed_, model)) continue;
    if (passed_.empty()) end_job_on_faults(check_transfers(rank_));
    end_job_on_faults(check_cards(rank_, model).faults);
    passed_.push_back(std::move(model));
  }
  const std::size_t count = passed_.size() - passed_before;
  if (count == 0 || !rank_.group.is_root()) return;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  log_line(std::format("the self-check passed on {} random model{}, in {:.1f} s", count,
                       count == 1 ? "" : "s", time.count()));
}

}  // namespace circuitsweep
