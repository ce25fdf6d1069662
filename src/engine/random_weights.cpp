#include "engine/random_weights.h"

#include <ATen/ops/empty.h>

#include <cmath>
#include <ranges>
#include <span>

#include "base/random.h"
#include "engine/packed_weights.h"

namespace circuitsweep {
namespace {

using engine::Tensor;

// Drawing each of a large layer's values would take seconds. Element [i, j] of a matrix is therefore element
// i + j of one random sequence. That leaves the rows uncorrelated, and is quick to copy in either order.
void fill_tensor(Random& random, const Tensor& tensor, double deviation, double centre = 0) {
  if (!tensor.defined()) return;
  const Tensor matrix = tensor.dim() == 1 ? tensor.unsqueeze(0) : tensor;
  const Tensor sequence = at::empty({matrix.size(0) + matrix.size(1)});
  for (float& value : std::span(engine::floats(sequence), sequence.numel()))
    value = static_cast<float>(centre + deviation * std::sqrt(12.0) * (random.uniform() - 0.5));
  const Tensor rounded = sequence.to(at::kBFloat16).to(matrix.scalar_type());
  kernels::transfer(rounded.as_strided(matrix.sizes(), {1, 1}), matrix);
}

double inverse_root(std::int64_t count) { return 1 / std::sqrt(static_cast<double>(count)); }

}  // namespace

Weights weights_of_one_repeated_layer(const Architecture& model, Precision precision, Device device) {
  Architecture one_layer = model;
  one_layer.layers = 1;
  one_layer.attention.resize(1);
  const Weights stored(one_layer, precision, device);
  auto repeated = std::make_shared<Weights::Packed>(stored.packed());
  repeated->model = model;
  for (int layer = 1; layer < model.layers; ++layer)
    repeated->sublayers.append_range(stored.packed().sublayers);
  return Weights(std::move(repeated));
}

void fill_randomly(const Weights& weights) {
  constexpr double kBiasDeviation = 0.1;
  constexpr double kNormDeviation = 0.2;
  const Weights::Packed& packed = weights.packed();
  const Architecture& model = packed.model;
  Random random(0);
  fill_tensor(random, packed.embedding, 1 / model.embedding_scale);
  if (!model.tied_embeddings) fill_tensor(random, packed.unembedding, 1 / model.embedding_scale);
  fill_tensor(random, packed.positions, kBiasDeviation);
  // With factors of both signs, a tied unembedding does not favour the prompt's last token.
  const double final_deviation = model.embedding_scale * inverse_root(model.d_model);
  fill_tensor(random, packed.final_norm, final_deviation);
  fill_tensor(random, packed.final_bias, kBiasDeviation * final_deviation);
  for (const engine::SublayerWeights& sublayer : packed.sublayers | std::views::take(2)) {
    fill_tensor(random, sublayer.in, inverse_root(sublayer.in.size(0)));
    fill_tensor(random, sublayer.in_bias, kBiasDeviation);
    fill_tensor(random, sublayer.out, inverse_root(sublayer.out.size(0)));
    fill_tensor(random, sublayer.out_bias, kBiasDeviation);
    fill_tensor(random, sublayer.post_norm, kNormDeviation, /*centre=*/1);
    fill_tensor(random, sublayer.qk_norm, kNormDeviation, /*centre=*/1);
  }
}

}  // namespace circuitsweep
