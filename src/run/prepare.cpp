#include "run/prepare.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

std::vector<ModelLocation> locate_models(const Group& group, const Job& job,
                                         const std::filesystem::path& file) {
  const Json found = from_root(group, [&] {
    Json list = Json::array();
    for (const ModelEntry& model : job.models) {
      const ModelLocation location = locate(model, file);
      list.push_back(
          Json::array({location.folder.string(), location.repository, location.commit, location.revision}));
    }
    return list;
  });
  std::vector<ModelLocation> locations;
  for (const Json& entry : found)
    locations.push_back({entry[0].get<std::string>(), entry[1], entry[2], entry[3]});
  return locations;
}

void identify(ModelFiles& model, MissingWeights missing) {
  if (missing == MissingWeights::Fetch) fetch_weights(model.location);
  try {
    hash_weights(model);
  } catch (const InputError&) {
    if (missing == MissingWeights::Fetch || model.location.repository.empty()) throw;
  }
}

}  // namespace

Json from_root(const Group& group, const std::function<Json()>& work_out) {
  std::string bytes;
  together(group, [&] {
    if (group.is_root()) Json::to_cbor(work_out(), bytes);  // a path need not be UTF-8
  });
  return Json::from_cbor(group.broadcast(std::move(bytes)));
}

Plan prepare(const Group& group, const std::filesystem::path& file, const std::function<Job()>& read,
             MissingWeights missing) {
  Job job;
  together(group, [&] {
    job = read();
    // A run that cannot have its GPU stops before it reads or fetches anything.
    if (missing == MissingWeights::Fetch && job.device == DeviceKind::Cuda) choose_gpu(gpu_access(), 0);
  });
  const std::vector<ModelLocation> locations = locate_models(group, job, file);
  std::shared_ptr<Inputs> inputs;
  together(group, [&] { inputs = std::make_shared<Inputs>(read_inputs(std::move(job), locations)); });

  const Json weights = from_root(group, [&] {
    check_plan(inputs);  // a mistake is reported before gigabytes are fetched or hashed
    for (ModelFiles& model : inputs->models) identify(model, missing);
    if (missing == MissingWeights::Fetch) weigh_nodes(*inputs);
    Json list = Json::array();
    for (const ModelFiles& model : inputs->models)
      list.push_back(Json::array({model.hash, model.architecture.tied_embeddings, model.magnitudes}));
    return list;
  });
  for (std::size_t model = 0; model < weights.size(); ++model) {
    inputs->models[model].hash = weights[model][0];
    inputs->models[model].architecture.tied_embeddings = weights[model][1];
    weights[model][2].get_to(inputs->models[model].magnitudes);
  }

  Plan plan;
  together(group, [&] { plan = make_plan(inputs); });
  const std::vector<std::string> fingerprints = group.all_gather(plan.fingerprint());
  if (std::ranges::count(fingerprints, fingerprints.front()) != group.size()) {
    throw GroupError(
        "the ranks read different jobs or data; did a file change while they started, or do only some see a "
        "GPU?",
        true);
  }
  return plan;
}

}  // namespace circuitsweep
