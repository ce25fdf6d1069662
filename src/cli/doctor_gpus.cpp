#include "cli/doctor_gpus.h"

#include <cmath>
#include <format>
#include <ranges>

#include "base/log.h"
#include "base/text.h"
#include "cluster/machine.h"
#include "gpu/runtime.h"
#include "run/device_choice.h"
#include "run/messages.h"
#include "run/self_check.h"

namespace circuitsweep {
namespace {

constexpr const char* kNcclRemedy =
    "NCCL_DEBUG=INFO shows NCCL's route, and ranks that each see one GPU use MPI in its place";

std::vector<Remark> driver_remarks() {
  const gpu::Survey& survey = gpu::survey();
  const std::string release = nvidia_driver_release();
  std::vector<std::string> facts;
  if (!release.empty()) facts.push_back("NVIDIA " + release);
  if (!survey.driver.empty()) facts.push_back(std::format("for CUDA {} and earlier", survey.driver));
  std::vector<Remark> found{{"driver", facts.empty() ? "no NVIDIA driver" : join(facts, ", ")}};
  if (!survey.cuda.empty()) found.push_back({"CUDA", survey.cuda});
  if (!built_with_cuda()) {
    found.push_back({.topic = "CUDA",
                     .text = "circuitsweep's CUDA library is not installed; docs/gpu.md says how to build it",
                     .is_problem = !release.empty()});
  }
  for (const std::string& text : survey.problems) found.push_back(problem("CUDA", text));
  if (!survey.gpus.empty()) return found;
  if (slurm_allocated_gpus()) {
    found.push_back(problem("GPU",
                            "this Slurm job has GPUs, but none can be used; look at CUDA_VISIBLE_DEVICES and "
                            "nvidia-smi in this step, or set `device: cpu`"));
  } else {
    found.push_back({"GPU", "none can be used, so `device: auto` takes the CPU"});
  }
  return found;
}

std::vector<Remark> card_remarks(const std::vector<Card>& by_rank) {
  std::vector<Remark> found;
  for (const auto [rank, card] : std::views::enumerate(by_rank)) {
    found.push_back({"GPU", std::format("{}{}: compute capability {}, {} free of {}",
                                        by_rank.size() > 1 ? std::format("rank {} has ", rank) : "",
                                        describe(card), capability_name(card.gpu),
                                        format_bytes(card.free_memory), format_bytes(card.gpu.memory))});
  }
  if (const std::string warning = mixed_cards_warning(by_rank); !warning.empty())
    found.push_back({"GPU", warning});
  if (const std::string obstacle = obstacle_to_bfloat16(by_rank); !obstacle.empty())
    found.push_back({"GPU", obstacle});
  return found;
}

// A problem for each fault or, if there is none, the line that says so.
std::vector<Remark> outcome(const std::string& topic, const std::vector<std::string>& faults,
                            std::string_view remedy, const std::string& success) {
  if (faults.empty()) return {{topic, success}};
  const auto with_remedy = [&](const std::string& fault) {
    return problem(topic, std::format("{}; {}", fault, remedy));
  };
  return {std::from_range, faults | std::views::transform(with_remedy)};
}

void examine_ranks(const Group& group, const std::vector<Card>& cards, const std::vector<CheckModel>& models,
                   Checkup& checkup) {
  checkup.add(card_remarks(cards));
  const RankContext rank = set_up_rank(group, cards);
  if (group.size() > 1) {
    const std::string obstacle = obstacle_to_nccl(cards);
    const bool nccl = !cards.empty() && obstacle.empty();
    checkup.add(outcome("transfers", check_transfers(rank),
                        nccl ? kNcclRemedy : "use other nodes, and tell the cluster's administrators",
                        std::format("right, through {}{}", nccl ? "NCCL" : "MPI",
                                    obstacle.empty() ? "" : ", because " + obstacle)));
  }
  if (cards.empty()) return;
  for (CheckModel model : models) {
    if (!obstacle_to_bfloat16(cards).empty()) model.precision = Precision::Float32;
    const CardsCheck check = check_cards(rank, model);
    checkup.add(outcome("self-check", check.faults, "use another card, or `device: cpu`",
                        std::format("{} agrees with the CPU to {:.1e}", model.name(), check.gap)));
  }
}

}  // namespace

std::vector<CheckModel> usual_check_models() {
  const Architecture gpt2{.family = "gpt2",
                          .heads = 12,
                          .kv_heads = 12,
                          .d_model = 768,
                          .d_head = 64,
                          .d_mlp = 3072,
                          .norm = Norm::Layer,
                          .norm_eps = 1e-5,
                          .activation = Activation::GeluTanh,
                          .learned_positions = true,
                          .attention = {{.scale = 0.125}}};
  Architecture llama{.family = "llama",
                     .heads = 32,
                     .kv_heads = 8,
                     .d_model = 2048,
                     .d_head = 64,
                     .d_mlp = 8192,
                     .norm_eps = 1e-5,
                     .gated_mlp = true,
                     .attention = {{.scale = 0.125}}};
  for (int plane = 0; plane < llama.d_head / 2; ++plane)
    llama.attention[0].rotary_frequencies.push_back(std::pow(5e5, -2.0 * plane / llama.d_head));
  return {CheckModel::like(gpt2, Precision::Float32), CheckModel::like(llama, Precision::BFloat16)};
}

void examine_gpus(const Group& group, const std::vector<CheckModel>& models, Checkup& checkup) {
  checkup.add(driver_remarks());
  const auto count = static_cast<int>(std::ranges::max(from_every_rank(group, gpu::survey().gpus.size())));
  for (int turn = 0; turn < (group.size() == 1 ? count : 1); ++turn) {
    try {
      const int place = turn + group.rank(Group::Scope::Node);
      examine_ranks(group, count > 0 ? open_cards(group, place) : std::vector<Card>(), models, checkup);
    } catch (const GroupError& error) {
      checkup.add({problem("GPU", std::format("{}; use other cards, or `device: cpu`", error.what()))});
    } catch (const std::runtime_error& error) {  // The other ranks may be waiting, so this must end them all.
      if (group.size() == 1) throw;
      throw std::runtime_error(std::format("{}; {}", error.what(), kNcclRemedy));
    }
  }
}

}  // namespace circuitsweep
