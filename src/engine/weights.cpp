#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <stdexcept>

#include "engine/packed_weights.h"

namespace circuitsweep {
namespace {

using namespace engine;

struct FoldedNorm {
  Tensor weight;  // undefined: nothing to fold
  Tensor bias;
  bool centred = false;
};

class LayerLoader {
 public:
  LayerLoader(const Checkpoint& checkpoint, int layer, at::Device device)
      : checkpoint_(checkpoint), layer_(layer), device_(device) {}

  void load(const LayerWeights& to) const {
    const Architecture& model = checkpoint_.architecture();
    matrices({Parameter::Query, Parameter::Key, Parameter::Value}, norm(Parameter::AttentionNorm), to.qkv,
             to.qkv_bias);
    matrices({Parameter::Output}, {}, to.output, to.output_bias);
    matrices(model.gated_mlp ? std::vector{Parameter::Gate, Parameter::Up} : std::vector{Parameter::Up},
             norm(Parameter::MlpNorm), to.mlp_in, to.mlp_in_bias);
    matrices({Parameter::Down}, {}, to.mlp_out, to.mlp_out_bias);
    if (model.qk_norm) {
      to.qk_norm[0].copy_(checkpoint_.weight(Parameter::QueryNorm, layer_));
      to.qk_norm[1].copy_(checkpoint_.weight(Parameter::KeyNorm, layer_));
    }
    if (model.post_norms) {
      to.post_attention_norm.copy_(checkpoint_.weight(Parameter::PostAttentionNorm, layer_));
      to.post_mlp_norm.copy_(checkpoint_.weight(Parameter::PostMlpNorm, layer_));
    }
  }

 private:
  Tensor on_device(const Tensor& vector) const {
    return vector.defined() ? vector.to(device_, at::kFloat) : vector;
  }

  FoldedNorm norm(Parameter parameter) const {
    return {on_device(checkpoint_.weight(parameter, layer_)), on_device(checkpoint_.bias(parameter, layer_)),
            checkpoint_.architecture().norm == Norm::Layer};
  }

  // Stores `parameters` side by side, a strip at a time so that the strip stays in cache.
  void matrices(const std::vector<Parameter>& parameters, const FoldedNorm& folded, const Tensor& matrix,
                const Tensor& bias) const {
    bias.zero_();
    std::int64_t column = 0;
    for (const Parameter parameter : parameters) {
      const Tensor source = checkpoint_.weight(parameter, layer_).to(device_).t();
      const std::int64_t width = source.size(1);
      if (const Tensor own = checkpoint_.bias(parameter, layer_); own.defined())
        bias.narrow(0, column, width).copy_(own);
      const std::int64_t strip = device_.is_cpu() ? 64 : width;
      for (std::int64_t first = 0; first < width; first += strip) {
        const std::int64_t count = std::min(strip, width - first);
        const Tensor values =
            fold(source.narrow(1, first, count), folded, bias.narrow(0, column + first, count));
        matrix.narrow(1, column + first, count).copy_(values);
      }
      column += width;
    }
  }

  // In the strip's own order. Columns a power of two apart would evict each other while they are transposed.
  static Tensor float_copy(const Tensor& strip) {
    if (strip.stride(0) != 1) return strip.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
    return at::empty_strided(strip.sizes(), {1, strip.size(0) + kernels::kPadding},
                             strip.options().dtype(at::kFloat))
        .copy_(strip);
  }

  static Tensor fold(const Tensor& strip, const FoldedNorm& folded, const Tensor& bias) {
    if (!folded.weight.defined()) return strip.is_cpu() ? float_copy(strip) : strip;
    Tensor values = float_copy(strip);
    if (folded.bias.defined()) bias.add_(values.mul(folded.bias.unsqueeze(1)).sum(0));
    values.mul_(folded.weight.unsqueeze(1));
    return folded.centred ? values.sub_(values.mean(0)) : values;
  }

  const Checkpoint& checkpoint_;
  int layer_;
  at::Device device_;
};

void load_ends(const Checkpoint& checkpoint, const Weights::Packed& to) {
  to.embedding.copy_(checkpoint.weight(Parameter::Embedding));
  if (!to.model.tied_embeddings) to.unembedding.copy_(checkpoint.weight(Parameter::Unembedding));
  if (to.model.learned_positions) to.positions.copy_(checkpoint.weight(Parameter::Positions));
  to.final_norm.copy_(checkpoint.weight(Parameter::FinalNorm));
  to.final_bias.zero_();
  if (const Tensor bias = checkpoint.bias(Parameter::FinalNorm); bias.defined()) to.final_bias.copy_(bias);
}

// [in, out]. Products read float32 fastest in that order, and bfloat16 in the other.
Tensor layer_matrix(Arena& arena, std::int64_t in, std::int64_t out) {
  if (arena.operand() == at::kFloat) return arena.matrix(in, out);
  const Tensor stored = arena.matrix(out, in, arena.operand());
  return stored.defined() ? stored.t() : stored;
}

std::shared_ptr<Weights::Packed> pack(Architecture model, Precision precision, const Tensor& bytes) {
  Arena arena(operand_type(precision), bytes);
  auto packed = std::make_shared<Weights::Packed>(arena, std::move(model));
  packed->bytes = bytes;
  return packed;
}

}  // namespace

engine::LayerWeights::LayerWeights(Arena& arena, const Architecture& model)
    : qkv(layer_matrix(arena, model.d_model, qkv_width(model))),
      qkv_bias(arena.contiguous({qkv_width(model)})),
      qk_norm(model.qk_norm ? arena.contiguous({2, model.d_head}) : Tensor()),
      output(layer_matrix(arena, z_width(model), model.d_model)),
      output_bias(arena.contiguous({model.d_model})),
      post_attention_norm(model.post_norms ? arena.contiguous({model.d_model}) : Tensor()),
      mlp_in(layer_matrix(arena, model.d_model, hidden_width(model))),
      mlp_in_bias(arena.contiguous({hidden_width(model)})),
      mlp_out(layer_matrix(arena, model.d_mlp, model.d_model)),
      mlp_out_bias(arena.contiguous({model.d_model})),
      post_mlp_norm(model.post_norms ? arena.contiguous({model.d_model}) : Tensor()) {}

Weights::Packed::Packed(Arena& arena, Architecture architecture)
    : model(std::move(architecture)),
      embedding(arena.contiguous({model.vocab, model.d_model}, arena.operand())),
      unembedding(model.tied_embeddings ? embedding
                                        : arena.contiguous({model.vocab, model.d_model}, arena.operand())),
      positions(model.learned_positions ? arena.contiguous({model.context, model.d_model}) : Tensor()),
      final_norm(arena.contiguous({model.d_model})),
      final_bias(arena.contiguous({model.d_model})) {
  for (int layer = 0; layer < model.layers; ++layer) layers.emplace_back(arena, model);
}

std::size_t Weights::size(const Architecture& model, Precision precision) {
  return measure<Packed>(operand_type(precision), model);
}

Weights::Weights(Architecture model, Precision precision, Device device) {
  const at::Device place = device.kind == DeviceKind::Cuda
                               ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(device.index))
                               : at::kCPU;
  const Tensor memory =
      at::empty({static_cast<std::int64_t>(size(model, precision))}, at::device(place).dtype(at::kByte));
  packed_ = pack(std::move(model), precision, memory);
}

Weights::Weights(Architecture model, Precision precision, std::span<std::byte> memory) {
  if (memory.size() < size(model, precision))
    throw std::invalid_argument("too little memory for the weights");
  packed_ = pack(std::move(model), precision, at::from_blob(memory.data(), {std::ssize(memory)}, at::kByte));
}

void Weights::load(const Checkpoint& checkpoint) {
  load_ends(checkpoint, *packed_);
  // Inside this loop ATen's sums use one thread each, so the bytes do not depend on the thread count.
  at::parallel_for(0, packed_->model.layers, 1, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t layer = first; layer < end; ++layer) {
      LayerLoader(checkpoint, static_cast<int>(layer), packed_->bytes.device()).load(packed_->layers[layer]);
    }
  });
}

std::span<std::byte> Weights::bytes() const {
  return {static_cast<std::byte*>(packed_->bytes.data_ptr()), packed_->bytes.nbytes()};
}

}  // namespace circuitsweep
