#include "run/prepare.h"

#include <algorithm>
#include <format>
#include <memory>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "circuitsweep/error.h"
#include "plan/keys.h"
#include "run/messages.h"
#include "schedule/estimate.h"

namespace circuitsweep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelLocation, folder, repository, commit, revision)

namespace {

// What rank 0 learns from a model's weights, and the other ranks need.
struct WeightFacts {
  std::string hash;
  bool tied_embeddings = false;
  std::vector<double> magnitudes;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WeightFacts, hash, tied_embeddings, magnitudes)

std::vector<WeightFacts> read_weight_facts(Inputs& inputs, MissingWeights missing) {
  for (ModelFiles& model : inputs.models) {
    if (missing == MissingWeights::Fetch) fetch_weights(model.location);
    try {
      hash_weights(model);
    } catch (const InputError&) {
      if (missing == MissingWeights::Fetch || model.location.repository.empty()) throw;
    }
  }
  if (missing == MissingWeights::Fetch) read_needed_magnitudes(inputs);
  std::vector<WeightFacts> facts;
  facts.reserve(inputs.models.size());
  for (const ModelFiles& model : inputs.models)
    facts.push_back({model.hash, model.architecture.tied_embeddings, model.magnitudes});
  return facts;
}

// A pin of no model is not an error, because a job file may be edited while its job waits in the queue.
Job pinned(Job job, const Pins& pins) {
  for (const auto& [source, commit] : pins) {
    if (!std::ranges::contains(job.models, source, &ModelEntry::source))
      log_line(std::format("--pin: the job has no model {}", quote(source)));
  }
  for (ModelEntry& model : job.models) {
    if (const auto pin = pins.find(model.source); pin != pins.end() && !model.is_folder())
      model.source = std::format("{}@{}", model.source.substr(0, model.source.find('@')), pin->second);
  }
  return job;
}

std::shared_ptr<Inputs> read_and_hash(const Group& group, const std::filesystem::path& file, Job job,
                                      DeviceKind device, MissingWeights missing, const Pins& pins) {
  const auto locations = from_root(group, [&] { return locate_models(pinned(job, pins), file); });
  std::shared_ptr<Inputs> inputs;
  together(group, [&] { inputs = std::make_shared<Inputs>(read_inputs(std::move(job), locations)); });
  inputs->device = device;

  const auto weights = from_root(group, [&] {
    check_plan(inputs);  // so that a mistake is reported before gigabytes are fetched or hashed
    return read_weight_facts(*inputs, missing);
  });
  for (const auto& [model, facts] : std::views::zip(inputs->models, weights)) {
    model.hash = facts.hash;
    model.architecture.tied_embeddings = facts.tied_embeddings;
    model.magnitudes = facts.magnitudes;
  }
  return inputs;
}

Plan agree_on_plan(const Group& group, const std::shared_ptr<const Inputs>& inputs) {
  Plan plan;
  together(group, [&] { plan = make_plan(inputs); });
  const std::vector<std::string> fingerprints = group.all_gather(fingerprint(plan));
  if (std::ranges::count(fingerprints, fingerprints.front()) == group.size()) return plan;
  throw GroupError("the ranks read different jobs or data; did a file change while they started?",
                   /*input=*/true);
}

// It counts every shard's cells, so that all the shards choose alike.
std::string gpu_shortfall(const Plan& plan, const std::vector<Card>& cards,
                          const std::filesystem::path& out) {
  const Indices<Cell> cells(std::from_range, plan.cells.indices());
  const RoundLimits limits = gpu_limits(cards);
  const Work work = cut_to_fit(plan, find_backlog(plan, Results(plan, out), cells, Stages::All), limits);
  return shortfall(estimate_cost(plan, work, limits), limits);
}

}  // namespace

Plan prepare(const Group& group, const std::filesystem::path& file, const std::function<Job()>& read,
             MissingWeights missing) {
  Job job;
  together(group, [&] { job = read(); });
  const DeviceKind device = job.device.value_or(DeviceKind::Cpu);
  return agree_on_plan(group, read_and_hash(group, file, std::move(job), device, missing, /*pins=*/{}));
}

PlacedPlan prepare_on_device(const Group& group, const std::filesystem::path& file,
                             const std::function<Job()>& read, const Destination& destination,
                             const Pins& pins) {
  Job job;
  together(group, [&] { job = read(); });
  // A run that cannot have its GPU stops before it reads or fetches anything.
  DeviceChoice device = choose_device(group, job, destination);
  const MissingWeights missing = destination.planned_ranks ? MissingWeights::Leave : MissingWeights::Fetch;
  const std::shared_ptr<Inputs> inputs =
      read_and_hash(group, file, std::move(job), device.kind(), missing, pins);
  Plan plan = agree_on_plan(group, inputs);
  if (device.may_use_cpu) {
    const std::string lack =
        from_root(group, [&] { return gpu_shortfall(plan, device.cards, destination.out); });
    if (!lack.empty()) {
      device = DeviceChoice::cpu_because(lack);
      inputs->device = DeviceKind::Cpu;
      plan = agree_on_plan(group, inputs);
    }
  }
  return {.plan = std::move(plan), .device = std::move(device)};
}

}  // namespace circuitsweep
