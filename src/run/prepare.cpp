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

}  // namespace

Plan prepare(const Group& group, const std::filesystem::path& file, const std::function<Job()>& read,
             MissingWeights missing, const Pins& pins) {
  Job job;
  together(group, [&] {
    job = read();
    // A run that cannot have its GPU stops before it reads or fetches anything.
    if (missing == MissingWeights::Fetch && job.device == DeviceKind::Cuda) choose_gpu(gpu_access(), 0);
  });
  const auto locations = from_root(group, [&] { return locate_models(pinned(job, pins), file); });
  std::shared_ptr<Inputs> inputs;
  together(group, [&] { inputs = std::make_shared<Inputs>(read_inputs(std::move(job), locations)); });

  const auto weights = from_root(group, [&] {
    check_plan(inputs);  // so that a mistake is reported before gigabytes are fetched or hashed
    return read_weight_facts(*inputs, missing);
  });
  for (const auto& [model, facts] : std::views::zip(inputs->models, weights)) {
    model.hash = facts.hash;
    model.architecture.tied_embeddings = facts.tied_embeddings;
    model.magnitudes = facts.magnitudes;
  }

  Plan plan;
  together(group, [&] { plan = make_plan(inputs); });
  const std::vector<std::string> fingerprints = group.all_gather(fingerprint(plan));
  if (std::ranges::count(fingerprints, fingerprints.front()) == group.size()) return plan;
  throw GroupError(
      "the ranks read different jobs or data; did a file change while they started, or do only some see a "
      "GPU?",
      /*input=*/true);
}

}  // namespace circuitsweep
