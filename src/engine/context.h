#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "engine/memory.h"
#include "engine/packed_weights.h"
#include "engine/packing.h"
#include "engine/tuning.h"
#include "kernels/backend.h"

namespace circuitsweep::engine {

// A Packing where kernels can read it.
struct Tokens {
  Tokens(const Packing& packing, at::Device device);
  Tokens(const std::vector<std::int32_t>& row_positions, at::Device device);  // rows that attend to nothing

  int rows;
  int last_rows = 0;
  int longest;
  Table<kernels::RowPrompt> prompts;
  Table<kernels::TokenPlace> places;
  RowTable positions;
};

// Which matrices of three stacks make one product c = a × b.
struct Factors {
  std::int64_t a;
  std::int64_t b;
  std::int64_t c;
};

struct ProductMode {
  bool accumulate = false;
};

// One model on one device: what every kind of run is made from.
class Context {
 public:
  Context(Weights packed, std::unique_ptr<kernels::Backend> backend, const Tuning& sizes);

  const Architecture& model() const { return weights().model; }
  const Weights::Packed& weights() const { return weights_.packed(); }
  at::Device device() const { return weights().bytes.device(); }
  at::ScalarType operand_type() const { return weights().embedding.scalar_type(); }

  void run(const kernels::Kernel& kernel, const kernels::Grid& grid);
  // c = a × b, where b may be a transposed view.
  void multiply(const Tensor& a, const Tensor& b, const Tensor& c);
  // The same for chosen matrices of three stacks, as one call.
  void multiply(const Tensor& a, const Tensor& b, const Tensor& c, const std::vector<Factors>& chosen,
                ProductMode mode = {});

  template <class T>
  Table<T> table(const std::vector<T>& values) const {
    return {values, device()};
  }

  // The model's settings as the kernels take them.
  kernels::NormShape norm() const;
  kernels::HeadLayout head_layout() const;
  kernels::HeadStage head_stage(int layer, const Tokens& tokens, int copies);
  kernels::AttentionShape attention(int layer, const Tokens& tokens, int copies,
                                    const Tensor& fixed_qkv) const;
  kernels::OutputStage attention_output(int layer) const;
  kernels::OutputStage mlp_output(int layer) const;
  kernels::Activate activation(int layer, const Tensor& hidden, const Tensor& out) const;

  Tuning tuning;
  Workspace workspace;      // of the pass under way
  Workspace readout_space;  // of its logits
  Recycler recycler;
  double product_flops = 0;  // so far

 private:
  Weights weights_;
  std::unique_ptr<kernels::Backend> backend_;
  std::map<std::vector<double>, Tensor> rotations_;  // by frequencies: [positions, cosines and sines]
};

}  // namespace circuitsweep::engine
