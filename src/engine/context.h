#pragma once

#include <map>
#include <memory>
#include <vector>

#include "circuitsweep/pair.h"
#include "engine/memory.h"
#include "engine/packed_weights.h"
#include "engine/tuning.h"
#include "kernels/backend.h"

namespace circuitsweep::engine {

// The indices, in three stacks of matrices, of those that make one product c = a × b.
struct Factors {
  std::int64_t a = 0;
  std::int64_t b = 0;
  std::int64_t c = 0;
};

// Products by the rows that they take, since those of one call to the back end must have the same rows.
using FactorsByRows = std::map<RowSet, std::vector<Factors>>;

struct ProductOptions {
  bool accumulate = false;  // add the product to c
  bool may_round = false;   // float32 operands may be rounded, but no more than to bfloat16
};

// One model on one device, with the memory and the back end that every kind of run uses.
class Context {
 public:
  Context(Weights packed, std::unique_ptr<kernels::Backend> backend, const Tuning& sizes);

  const Architecture& model() const { return weights().model; }
  const Weights::Packed& weights() const { return weights_.packed(); }
  const SublayerWeights& weights(const Sublayer& sublayer) const {
    return weights().sublayers[sublayer.index()];
  }
  at::Device device() const { return weights().bytes.device(); }
  at::ScalarType operand_type() const { return weights().embedding.scalar_type(); }
  kernels::NormShape norm() const;  // of the residual stream's norms

  void run(const kernels::Kernel& kernel, kernels::Grid grid);
  // Fills the matrix `out` from rows that may be gathered, converting them to its type.
  void copy(const kernels::Rows& rows, const Tensor& out);
  // out = a + b_weight · b, in float32. `out` may be `a`.
  void add(const kernels::Rows& a, const kernels::Rows& b, const Tensor& out, float b_weight = 1);
  // Some rows of a matrix of weights in float32, each multiplied by `scale`.
  Tensor look_up(const Tensor& matrix, const std::vector<Token>& rows, float scale = 1);
  // c = a × b, where b may be a transposed view. For stacks, `chosen` lists the matrices of each product, and
  // all the products are one call to the back end.
  void multiply(const Tensor& a, const Tensor& b, const Tensor& c,
                const std::vector<Factors>& chosen = {Factors{}}, ProductOptions options = {});
  void multiply_by_rows(const Tensor& a, const Tensor& b, const Tensor& c, const FactorsByRows& products);

  // A contiguous tensor on the device, whose values are not set.
  Tensor blank(at::IntArrayRef sizes, at::ScalarType type = at::kFloat) const {
    return kernels::blank(sizes, device(), type);
  }

  template <class T>
  Table<T> table(const std::vector<T>& values) const {
    return {values, device()};
  }

  // [at least `positions`, 2 · planes]: the cosines and then the sines of a layer's rotary angles. It is
  // undefined if the layer does not rotate.
  const Tensor& rotations(int layer, int positions);

  Tuning tuning;
  Workspace workspace;      // for the pass under way
  Workspace readout_space;  // for its logits
  Recycler recycler;
  double product_flops = 0;  // of all the matrix products so far

 private:
  Weights weights_;
  std::unique_ptr<kernels::Backend> backend_;
  std::map<std::vector<double>, Tensor> rotations_;  // by a layer's frequencies
};

}  // namespace circuitsweep::engine
