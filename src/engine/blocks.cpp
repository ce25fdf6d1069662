// How pairs are grouped into blocks, and what a block costs.

#include <algorithm>
#include <numeric>
#include <set>
#include <string_view>
#include <tuple>

#include "engine/attribution.h"
#include "engine/exact.h"
#include "engine/pass_buffers.h"
#include "engine/readout.h"

namespace circuitsweep {
namespace {

using namespace engine;

std::int64_t common_start(const std::vector<Token>& a, const std::vector<Token>& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::int64_t differing_rows(const Pair& pair) { return std::ssize(pair.clean) - first_difference(pair); }

double flops_per_token(const Architecture& model) {
  return 2.0 * model.layers * model.d_model *
         (qkv_width(model) + z_width(model) + hidden_width(model) + model.d_mlp);
}

// The rows of the largest part.
std::int64_t largest_part(const std::vector<std::int64_t>& rows, std::int64_t limit) {
  std::int64_t largest = 0;
  for (const Range part : split_evenly(rows, limit)) {
    const auto chosen = std::span(rows).subspan(part.first, part.count);
    largest = std::max(largest, std::reduce(chosen.begin(), chosen.end()));
  }
  return largest;
}

// Of a patched pass of any circuit. Every part but the first packs `shared_start` rows on top of its own.
std::size_t pass_bytes(const Architecture& model, const Tuning& tuning, const std::vector<std::int64_t>& rows,
                       std::int64_t shared_start) {
  const auto one = [&](std::int64_t count) {
    return patched_pass_bytes(model, at::kFloat, PassExtent::largest(model), count);
  };
  const std::int64_t total = std::reduce(rows.begin(), rows.end());
  const bool repeats = shared_start > 0 && (total > tuning.pass_rows || one(total) > tuning.pass_bytes);
  const std::int64_t batch = one(largest_part(rows, tuning.pass_rows)) * tuning.batch_circuits;
  return static_cast<std::size_t>(std::max(
      one(std::ranges::max(rows)), std::min(batch, tuning.pass_bytes) + (repeats ? one(shared_start) : 0)));
}

// At most, in a part's constant stream. Prompts of one group and length share theirs.
std::int64_t constant_rows(const Tuning& tuning, std::span<const Pair> block) {
  std::set<std::pair<std::string_view, std::int64_t>> kinds;
  std::int64_t rows = 0;
  std::int64_t longest = 0;
  for (const Pair& pair : block) {
    if (kinds.emplace(pair.group, std::ssize(pair.clean)).second) rows += std::ssize(pair.clean);
    longest = std::max(longest, std::ssize(pair.clean));
  }
  return std::min(rows, tuning.pass_rows + longest);
}

// For any path. The shortest take the most rows at once, and whole rounds the most steps.
std::size_t gradient_bytes(const Architecture& model, const Tuning& tuning,
                           const std::vector<std::int64_t>& rows, Fill against) {
  std::int64_t most = 0;
  for (const int steps : {1, 2, Attribution{}.steps, 2 * kStepsInRound}) {
    const Attribution attribution{.steps = steps, .against = against};
    const std::int64_t part = largest_part(rows, attribution_rows(model, tuning, attribution));
    most = std::max(most, attribution_bytes(model, tuning, attribution, part));
  }
  return static_cast<std::size_t>(most);
}

}  // namespace

std::vector<std::vector<std::size_t>> split_into_blocks(const Architecture& model, DeviceKind device,
                                                        std::span<const Pair> pairs) {
  std::vector<std::size_t> order(pairs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](std::size_t i) { return std::tie(pairs[i].clean, pairs[i].corrupted); });

  // A pair costs the reference rows that it adds to its predecessor's, so a long common start is free.
  const Tuning& tuning = tuning_for(device);
  constexpr std::int64_t kSample = 64;
  const std::int64_t row_bytes = measure<Activations>(at::kFloat, model, kSample) / kSample;
  const std::int64_t limit = std::clamp<std::int64_t>(tuning.block_bytes / row_bytes, 1, tuning.block_rows);
  const std::int64_t least = kernels::ceil_div(limit, tuning.block_pairs);
  std::vector<std::int64_t> costs;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Pair& pair = pairs[order[i]];
    const std::int64_t shared =
        i > 0 ? common_start(pair.clean, pairs[order[i - 1]].clean) : first_difference(pair);
    costs.push_back(std::max(least, std::ssize(pair.clean) - shared + differing_rows(pair)));
  }

  std::vector<std::vector<std::size_t>> blocks;
  for (const Range range : split_evenly(costs, limit)) {
    const auto chosen = std::span(order).subspan(range.first, range.count);
    blocks.emplace_back(chosen.begin(), chosen.end());
  }
  return blocks;
}

double attribution_flops(const Architecture& model, const Attribution& attribution, const BlockCost& cost) {
  const double pass = is_ablation(attribution.against) ? cost.ablation_flops : cost.patching_flops;
  switch (attribution.method) {
    case Attribution::Method::Eap:
      return 2 * pass;
    case Attribution::Method::EapIg:
      return 2 * pass * attribution.steps;
    case Attribution::Method::EapIgActivations:  // a path crosses half the model, on average
      return pass * attribution.steps * (2 * model.layers + 1);
    case Attribution::Method::Exact:
      break;
  }
  return pass * exact_passes(Graph::of(model), attribution);
}

BlockCost block_cost(const Architecture& model, DeviceKind device, std::span<const Pair> block) {
  const Tuning& tuning = tuning_for(device);
  const std::int64_t reference_rows = pack_reference(block).rows();
  std::vector<std::int64_t> patched;
  std::vector<std::int64_t> ablated;
  std::vector<std::int64_t> lengths;
  std::int64_t shared_start = 0;
  for (std::size_t i = 0; i < block.size(); ++i) {
    const bool shares = i > 0 && block[i].group == block[i - 1].group;
    lengths.push_back(std::ssize(block[i].clean));
    patched.push_back(differing_rows(block[i]));
    ablated.push_back(std::ssize(block[i].clean) -
                      (shares ? common_start(block[i].clean, block[i - 1].clean) : 0));
    shared_start = std::max(shared_start, lengths.back() - ablated.back());
  }
  const auto flops = [&](const std::vector<std::int64_t>& rows) {
    return flops_per_token(model) * static_cast<double>(std::reduce(rows.begin(), rows.end()));
  };
  const auto activation_bytes = [&](std::int64_t rows) {
    return static_cast<std::size_t>(measure<Activations>(at::kFloat, model, rows));
  };

  const std::size_t constant_bytes = activation_bytes(constant_rows(tuning, block));
  const std::array vocabulary_metric{Metric::ProbDiff};
  return {.reference_bytes = activation_bytes(reference_rows),
          .attribution_bytes = gradient_bytes(model, tuning, patched, Fill::Corrupted),
          .ablated_attribution_bytes = gradient_bytes(model, tuning, lengths, Fill::Zero) + constant_bytes,
          .patching_bytes = pass_bytes(model, tuning, patched, 0),
          .ablation_bytes = pass_bytes(model, tuning, ablated, shared_start) + constant_bytes,
          .vocabulary_bytes =
              static_cast<std::size_t>(Readout::bytes(model, std::ssize(block), vocabulary_metric)),
          .reference_flops = flops_per_token(model) * static_cast<double>(reference_rows),
          .patching_flops = flops(patched),
          .ablation_flops = flops(ablated)};
}

}  // namespace circuitsweep
