// The estimates of time, against counts from the published shapes of models.

#include <gtest/gtest.h>

#include "circuitsweep/engine.h"

namespace circuitsweep::testing {
namespace {

Architecture shape(int layers, int heads, int d_model) {
  return {.layers = layers,
          .heads = heads,
          .kv_heads = heads,
          .d_model = d_model,
          .d_head = d_model / heads,
          .d_mlp = 4 * d_model,
          .vocab = 50'000,
          .context = 8192,
          .attention = std::vector<AttentionLayer>(layers)};
}

// Of one pair whose last `changed` tokens differ.
BlockCost cost_of(const Architecture& model, int length, int changed) {
  Pair pair{.clean = std::vector<Token>(length, 1), .corrupted = std::vector<Token>(length, 1)};
  pair.corrupted[length - changed] = 2;
  return block_cost(model, DeviceKind::Cpu, {&pair, 1});
}

TEST(Cost, CountsTheUnembeddingOfEveryRunOfExact) {
  const Architecture model = shape(6, 8, 512);
  const auto flops = [&](Metric metric) {
    return attribution_flops(model, {.method = Attribution::Method::Exact, .metric = metric},
                             cost_of(model, 10, 4));
  };
  EXPECT_GE(flops(Metric::Kl) - flops(Metric::LogitDiff), 2.0 * 512 * 50'000 * Graph::of(model).edges());
}

TEST(Cost, CountsAttentionOnLongPrompts) {
  const Architecture model = shape(6, 8, 512);
  const double more =
      cost_of(model, 8000, 100).patching_flops.forward - cost_of(model, 100, 100).patching_flops.forward;
  EXPECT_GE(more, 6 * 4.0 * 512 * 100 * 7900);  // q · k and the sum of the values, for each further key
}

TEST(Cost, CountsTheEdgeProductsOfAWideGraph) {
  const Architecture model = shape(80, 64, 1024);
  EXPECT_GE(attribution_flops(model, {.method = Attribution::Method::Eap}, cost_of(model, 100, 100)),
            2.0 * 1024 * 100 * Graph::of(model).edges());
}

}  // namespace
}  // namespace circuitsweep::testing
