#include "cluster/devices.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <set>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "cluster/machine.h"
#include "gpu/runtime.h"

namespace circuitsweep {
namespace {

int ranks_on(const Card& card, std::span<const Card> by_rank) {
  return static_cast<int>(
      std::ranges::count(by_rank, card.gpu.uuid, [](const Card& other) { return other.gpu.uuid; }));
}

}  // namespace

bool slurm_allocated_gpus() {
  return !environment_variable("SLURM_JOB_GPUS").empty() ||
         !environment_variable("SLURM_STEP_GPUS").empty() || environment_number("SLURM_GPUS_ON_NODE") > 0;
}

bool has_gpu_or_problem() { return !gpu::survey().gpus.empty() || !gpu::survey().problems.empty(); }

Card open_card(int place) {
  gpu::Runtime& runtime = gpu::runtime();
  const gpu::Survey& survey = runtime.survey();
  const int index = place % static_cast<int>(survey.gpus.size());
  Card card{.gpu = survey.gpus[index],
            .index = index,
            .host = host_name(),
            .cuda = survey.cuda,
            .driver = survey.driver,
            .visible = {std::from_range, survey.gpus | std::views::transform(&Gpu::uuid)}};
  try {
    card.free_memory = runtime.free_memory(index);
  } catch (const std::runtime_error& error) {
    throw InputError(
        std::format("{} cannot be opened ({}); see with nvidia-smi whether another process holds it",
                    describe(card), error.what()));
  }
  return card;
}

MemoryShare least_share(std::span<const Card> by_rank) {
  const auto share = [&](const Card& card) {
    const int ranks = ranks_on(card, by_rank);
    return MemoryShare{.bytes = card.free_memory / ranks, .ranks = ranks};
  };
  return std::ranges::min(by_rank | std::views::transform(share), {}, &MemoryShare::bytes);
}

// NCCL refuses two ranks on one card. It also assumes that it can reach the card of any rank on its node,
// which fails where Slurm hides the other tasks' cards.
std::string obstacle_to_nccl(std::span<const Card> by_rank) {
  for (const auto [card, other] : std::views::cartesian_product(by_rank, by_rank)) {
    if (&card != &other && card.gpu.uuid == other.gpu.uuid) return "some ranks share a GPU";
    if (card.host == other.host && !std::ranges::contains(card.visible, other.gpu.uuid))
      return "the ranks cannot see each other's GPUs";
    if (card.cuda != other.cuda) return "the ranks use different versions of CUDA";
  }
  return {};
}

std::string capability_name(const Gpu& gpu) {
  return std::format("{}.{}", gpu.capability / 10, gpu.capability % 10);
}

std::string describe(const Card& card) {
  return std::format("{} (GPU {} of {})", card.gpu.name, card.index, card.host);
}

std::string kind_of(const Card& card) { return std::format("{} with CUDA {}", card.gpu.name, card.cuda); }

std::string mixed_cards_warning(std::span<const Card> cards) {
  const std::set kinds(std::from_range, cards | std::views::transform(kind_of));
  if (kinds.size() <= 1) return {};
  return std::format("the cards differ in kind ({}), so the last bits of results can depend on the ranks",
                     join(kinds, "; "));
}

}  // namespace circuitsweep
