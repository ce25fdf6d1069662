#include "run/device_choice.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "base/log.h"
#include "base/text.h"
#include "results/progress.h"
#include "run/messages.h"

namespace circuitsweep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, name, uuid, memory, capability)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Card, gpu, index, host, cuda, driver, free_memory, visible)

namespace {

constexpr std::uint64_t kAssumedGpuBytes = 80'000'000'000;
constexpr std::uint64_t kOpeningBytes = 400'000'000;  // about what a process takes by opening a card

bool on_any_rank(const Group& group, bool here) {
  return std::ranges::contains(from_every_rank(group, here), true);
}

// The cards that `ranks` ranks would get on this node. This process has opened each card once already.
std::vector<Card> planned_cards(int ranks) {
  std::vector<Card> cards;
  cards.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) cards.push_back(open_card(rank));
  for (Card& card : cards) {
    const std::uint64_t others = std::ranges::count(cards, card.index, &Card::index) - 1;
    card.free_memory -= std::min(card.free_memory, others * kOpeningBytes);
  }
  return cards;
}

// A login node often has no GPU to ask, and a plan then assumes an H100's memory for each rank.
DeviceChoice assumed_cards(int ranks, std::string_view why_none) {
  DeviceChoice choice{
      .note = std::format("an assumed GPU of {}, because {}", format_bytes(kAssumedGpuBytes), why_none)};
  for (int rank = 0; rank < ranks; ++rank)
    choice.cards.push_back({.gpu = {.uuid = std::to_string(rank)}, .free_memory = kAssumedGpuBytes});
  return choice;
}

std::string cards_note(const std::vector<Card>& cards) {
  if (cards.size() == 1) {
    return std::format("{} with CUDA {}; {} of its {} are free", describe(cards[0]), cards[0].cuda,
                       format_bytes(cards[0].free_memory), format_bytes(cards[0].gpu.memory));
  }
  std::string note = mixed_cards_warning(cards);
  if (note.empty()) note = kind_of(cards[0]);
  note += std::format("; each of {} ranks has at least {} free", cards.size(),
                      format_bytes(least_share(cards).bytes));
  if (const std::string obstacle = obstacle_to_nccl(cards); !obstacle.empty())
    note += std::format("; transfers go through MPI, because {}", obstacle);
  return note;
}

// The kind of device that the job asks for or, under `auto`, that the folder's latest run used.
std::optional<DeviceKind> required_kind(const Group& group, const Job& job,
                                        const std::filesystem::path& out) {
  const auto kinds = from_root(group, [&] {
    if (job.device) return std::vector{*job.device};
    return read_progress(out) | std::views::transform(&Progress::device) | std::ranges::to<std::vector>();
  });
  return kinds.empty() ? std::nullopt : std::optional(kinds.front());
}

bool uses_bfloat16(const Job& job) {
  return std::ranges::contains(job.models, Precision::BFloat16, &ModelEntry::dtype);
}

}  // namespace

// On an older card, cuBLAS has no product of bfloat16 matrices that gives float32 results.
std::string obstacle_to_bfloat16(const std::vector<Card>& cards) {
  const Gpu oldest{.capability = 80};
  const auto card =
      std::ranges::find_if(cards, [&](const Card& each) { return each.gpu.capability < oldest.capability; });
  if (card == cards.end()) return {};
  return std::format("{} has compute capability {}, and bfloat16 needs {}; `dtype: float32` runs on it",
                     describe(*card), capability_name(card->gpu), capability_name(oldest));
}

std::vector<Card> open_cards(const Group& group, int place) {
  Card card;
  const auto open = [&] { card = open_card(place); };
  together(group, open);
  together(group, open);  // Only now does a shared card's free memory allow for all of its ranks.
  return from_every_rank(group, card);
}

// Results of the two kinds are stored apart, so `auto` keeps to the kind that a folder has begun with.
// Every branch depends only on what all the ranks know, since they may have read different jobs.
DeviceChoice choose_device(const Group& group, const Job& job, const Destination& destination) {
  const bool asked = on_any_rank(group, job.device.has_value());
  const std::optional<DeviceKind> kind = required_kind(group, job, destination.out);
  if (asked && kind == DeviceKind::Cpu) return {};
  const std::string folder = destination.out.string();
  const bool allocated = on_any_rank(group, slurm_allocated_gpus());
  if (kind == DeviceKind::Cpu && allocated) {
    throw GroupError(
        std::format("device: this Slurm job has GPUs, but {} was begun on the CPU; `device: cpu` "
                    "resumes it, and another --out starts afresh on the GPUs",
                    folder),
        /*input=*/true);
  }
  const bool may_use_cpu = kind != DeviceKind::Cuda && !allocated;
  if (may_use_cpu && !on_any_rank(group, has_gpu_or_problem())) return {};
  if (kind == DeviceKind::Cpu) return DeviceChoice::cpu_because(folder + " was begun on it");

  const std::optional<int> ranks = destination.planned_ranks;
  try {
    const auto cards = ranks ? from_root(group, [&] { return planned_cards(*ranks); })
                             : open_cards(group, group.rank(Group::Scope::Node));
    const std::string obstacle = on_any_rank(group, uses_bfloat16(job)) ? obstacle_to_bfloat16(cards) : "";
    if (!obstacle.empty()) throw GroupError(obstacle, /*input=*/true);
    return {.cards = cards, .may_use_cpu = may_use_cpu, .note = cards_note(cards)};
  } catch (const GroupError& error) {
    if (may_use_cpu) return DeviceChoice::cpu_because(error.what());
    if (ranks && kind == DeviceKind::Cuda) return assumed_cards(*ranks, error.what());
    const bool resumes = kind && !asked;
    const std::string need = resumes ? folder + " was begun on a GPU"
                             : asked ? "the job asks for cuda"
                                     : "this Slurm job has GPUs";
    throw GroupError(std::format("device: {}, but {}; `device: cpu` runs without a GPU{}", need, error.what(),
                                 resumes ? ", in another --out" : ""),
                     /*input=*/true);
  }
}

}  // namespace circuitsweep
