#include "engine/neuron_scores.h"

#include <numeric>

namespace circuitsweep::engine {
namespace {

// total [columns] += the sum of the matrix's rows. The columns are cut into strips, so that many threads have
// work.
void add_column_sums(Context& context, const Tensor& matrix, const Tensor& total) {
  const std::int64_t strip = std::gcd(matrix.size(1), 32);
  context.run(kernels::SumSplits{.width = static_cast<int>(strip),
                                 .splits = static_cast<int>(matrix.size(0)),
                                 .in = {.data = floats(matrix), .stride = strip},
                                 .split_stride = matrix.stride(0),
                                 .total = total.data_ptr<double>(),
                                 .total_stride = strip},
              {.rows = matrix.size(1) / strip});
}

}  // namespace

void add_neuron_scores(Context& context, Readout& readout, GradientWork work, bool path_per_mlp,
                       const FixedNeurons& fixed, const Tensor& total) {
  const NeuronScratch& scratch = fixed.scratch();
  if (!path_per_mlp) sum_gradients(context, readout, work);
  for (int layer = 0; layer < context.model().layers; ++layer) {
    const Sublayer mlp = Sublayer::mlp(context.model(), layer);
    compute_neurons(context, mlp, context.weights(mlp), work.batch.changed.stream(mlp.input), scratch,
                    scratch.live);
    fixed.values(mlp, {.weights = context.weights(mlp)}, scratch.fixed);
    if (path_per_mlp) {
      work.path = {.depth = mlp.after,
                   .clean_weights = work.path.clean_weights,
                   .clean_neurons = scratch.live,
                   .fixed_neurons = scratch.fixed};
      sum_gradients(context, readout, work);
    }
    context.add(rows_of(scratch.live), rows_of(scratch.fixed), scratch.live, /*b_weight=*/-1);
    multiply_elements(context, rows_of(scratch.live), rows_of(work.sums.neurons[layer]), scratch.live);
    add_column_sums(context, scratch.live, total[layer]);
  }
}

}  // namespace circuitsweep::engine
