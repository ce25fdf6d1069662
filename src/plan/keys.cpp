#include "plan/keys.h"

#include "base/hash.h"

namespace circuitsweep {

std::string model_key(const Inputs& inputs, int model) {
  const ModelFiles& files = inputs.models[model];
  Hasher hasher;
  hasher.add(kNumericsVersion).add(files.hash.empty() ? files.location.folder.string() : files.hash);
  return hasher.add(inputs.job.models[model].dtype).add(inputs.device).hex();
}

// Of all but `row`, which says only where a pair was found.
std::string key_of(const std::vector<const Pair*>& pairs) {
  Hasher hasher;
  for (const Pair* pair : pairs) {
    hasher.add(pair->clean).add(pair->corrupted).add(pair->correct).add(pair->incorrect);
    hasher.add(pair->has_bos).add(pair->group).add(pair->positions.size());
    for (const auto& [name, position] : pair->positions) hasher.add(name).add(position);
  }
  return hasher.hex();
}

std::string key_of(const Circuit& circuit) {
  Hasher hasher;
  hasher.add(circuit.level()).add(std::vector<char>(circuit.edges().begin(), circuit.edges().end()));
  hasher.add(std::vector<char>(circuit.nodes().begin(), circuit.nodes().end()));
  for (const auto& [node, names] : circuit.positions()) {
    hasher.add(node).add(names.size());
    for (const std::string& name : names) hasher.add(name);
  }
  return hasher.hex();
}

std::string key_of(const Scores& scores) {
  Hasher hasher;
  hasher.add(scores.graph.layers).add(scores.graph.heads).add(scores.graph.parallel_block);
  return hasher.add(scores.edges).add(scores.nodes).hex();
}

}  // namespace circuitsweep
