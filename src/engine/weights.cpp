#include <ATen/Parallel.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <stdexcept>

#include "circuitsweep/error.h"
#include "engine/packed_weights.h"

namespace circuitsweep {
namespace {

using namespace engine;
using kernels::transfer;

struct FoldedNorm {
  Tensor weight;  // undefined if there is no norm to fold
  Tensor bias;
  bool centred = false;
};

// The values are prepared on the host, so they are the same on every device, and a GPU needs no more memory
// than the weights.
class LayerLoader {
 public:
  LayerLoader(const Checkpoint& checkpoint, int layer) : checkpoint_(checkpoint), layer_(layer) {}

  void load(Sublayer::Kind kind, const SublayerWeights& to) const {
    using enum Parameter;
    const Architecture& model = checkpoint_.architecture();
    switch (kind) {
      case Sublayer::Kind::Attention:
        matrices({Query, Key, Value}, norm(AttentionNorm), to.in, to.in_bias);
        matrices({Output}, {}, to.out, to.out_bias);
        if (model.post_norms) transfer(checkpoint_.weight(PostAttentionNorm, layer_), to.post_norm);
        if (model.qk_norm) {
          transfer(checkpoint_.weight(QueryNorm, layer_), to.qk_norm[0]);
          transfer(checkpoint_.weight(KeyNorm, layer_), to.qk_norm[1]);
        }
        break;
      case Sublayer::Kind::Mlp:
        matrices(model.gated_mlp ? std::vector{Gate, Up} : std::vector{Up}, norm(MlpNorm), to.in, to.in_bias);
        matrices({Down}, {}, to.out, to.out_bias);
        if (model.post_norms) transfer(checkpoint_.weight(PostMlpNorm, layer_), to.post_norm);
        break;
    }
  }

 private:
  static Tensor as_float(const Tensor& vector) { return vector.defined() ? vector.to(at::kFloat) : vector; }

  FoldedNorm norm(Parameter parameter) const {
    return {as_float(checkpoint_.weight(parameter, layer_)), as_float(checkpoint_.bias(parameter, layer_)),
            checkpoint_.architecture().norm == Norm::Layer};
  }

  // Stores `parameters` side by side, a strip at a time so that the strip stays in cache.
  void matrices(const std::vector<Parameter>& parameters, const FoldedNorm& folded, const Tensor& matrix,
                const Tensor& stored_bias) const {
    constexpr std::int64_t kStrip = 64;
    const Tensor bias = at::zeros(stored_bias.sizes());
    std::int64_t column = 0;
    for (const Parameter parameter : parameters) {
      const Tensor source = checkpoint_.weight(parameter, layer_).t();
      const std::int64_t width = source.size(1);
      if (const Tensor stored = checkpoint_.bias(parameter, layer_); stored.defined())
        bias.narrow(0, column, width).copy_(stored);
      for (std::int64_t first = 0; first < width; first += kStrip) {
        const std::int64_t count = std::min(kStrip, width - first);
        const Tensor values = source.narrow(1, first, count);
        const Tensor target = matrix.narrow(1, column + first, count);
        if (folded.weight.defined()) {
          transfer(fold(float_copy(values), folded, bias.narrow(0, column + first, count)), target);
        } else {
          const bool transposes = (values.stride(0) == 1) != (target.stride(0) == 1);
          transfer(transposes ? float_copy(values) : values, target);
        }
      }
      column += width;
    }
    transfer(bias, stored_bias);
  }

  // The copy keeps the strip's order in memory, but pads its stride. Columns a power of two apart would evict
  // each other from the cache while they are transposed.
  static Tensor float_copy(const Tensor& strip) {
    if (strip.stride(0) != 1) return strip.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
    return at::empty_strided(strip.sizes(), {1, strip.size(0) + kernels::kPadding},
                             strip.options().dtype(at::kFloat))
        .copy_(strip);
  }

  // Folds a norm into some columns of a matrix and their biases, in place.
  static Tensor fold(const Tensor& values, const FoldedNorm& folded, const Tensor& bias) {
    if (folded.bias.defined()) bias.add_(values.mul(folded.bias.unsqueeze(1)).sum(0));
    values.mul_(folded.weight.unsqueeze(1));
    return folded.centred ? values.sub_(values.mean(0)) : values;
  }

  const Checkpoint& checkpoint_;
  int layer_;
};

void load_ends(const Checkpoint& checkpoint, const Weights::Packed& to) {
  transfer(checkpoint.weight(Parameter::Embedding), to.embedding);
  if (!to.model.tied_embeddings) transfer(checkpoint.weight(Parameter::Unembedding), to.unembedding);
  if (to.model.learned_positions) transfer(checkpoint.weight(Parameter::Positions), to.positions);
  transfer(checkpoint.weight(Parameter::FinalNorm), to.final_norm);
  zero(to.final_bias);
  if (const Tensor bias = checkpoint.bias(Parameter::FinalNorm); bias.defined())
    transfer(bias, to.final_bias);
}

// An [in, out] view. Products are fastest if float32 is stored in that order, and bfloat16 as [out, in].
Tensor layer_matrix(Arena& arena, std::int64_t in, std::int64_t out) {
  if (arena.operand() == at::kFloat) return arena.matrix(in, out);
  const Tensor stored = arena.matrix(out, in, arena.operand());
  return stored.defined() ? stored.t() : stored;
}

std::shared_ptr<Weights::Packed> pack(Architecture model, Precision precision, const Tensor& bytes) {
  if (model.post_norms && model.norm != Norm::Rms) throw InputError("a model's post-norms must be RMS norms");
  Arena arena(operand_type(precision), bytes);
  auto packed = std::make_shared<Weights::Packed>(arena, std::move(model));
  packed->bytes = bytes;
  return packed;
}

}  // namespace

engine::SublayerWeights::SublayerWeights(Arena& arena, const Architecture& model, Sublayer::Kind kind) {
  const bool attends = kind == Sublayer::Kind::Attention;
  const int projected = attends ? qkv_width(model) : hidden_width(model);
  in = layer_matrix(arena, model.d_model, projected);
  in_bias = arena.contiguous({projected});
  out = layer_matrix(arena, attends ? z_width(model) : model.d_mlp, model.d_model);
  out_bias = arena.contiguous({model.d_model});
  if (model.post_norms) post_norm = arena.contiguous({model.d_model});
  if (attends && model.qk_norm) qk_norm = arena.contiguous({2, model.d_head});
}

Weights::Packed::Packed(Arena& arena, Architecture architecture)
    : model(std::move(architecture)),
      embedding(arena.contiguous({model.vocab, model.d_model}, arena.operand())),
      unembedding(model.tied_embeddings ? embedding
                                        : arena.contiguous({model.vocab, model.d_model}, arena.operand())),
      positions(model.learned_positions ? arena.contiguous({model.context, model.d_model}) : Tensor()),
      final_norm(arena.contiguous({model.d_model})),
      final_bias(arena.contiguous({model.d_model})) {
  for (const Sublayer& sublayer : engine::sublayers(model))
    sublayers.emplace_back(arena, model, sublayer.kind);
}

std::size_t Weights::size(const Architecture& model, Precision precision) {
  return measure<Packed>(operand_type(precision), model);
}

Weights::Weights(Architecture model, Precision precision, Device device) {
  const Tensor memory = kernels::blank({static_cast<std::int64_t>(size(model, precision))},
                                       kernels::tensor_device(device), at::kByte);
  packed_ = pack(std::move(model), precision, memory);
}

Weights::Weights(Architecture model, Precision precision, std::span<std::byte> memory) {
  if (memory.size() < size(model, precision))
    throw std::invalid_argument("too little memory for the weights");
  packed_ = pack(std::move(model), precision, at::from_blob(memory.data(), {std::ssize(memory)}, at::kByte));
}

void Weights::load(const Checkpoint& checkpoint) {
  if (checkpoint.architecture() != packed_->model)
    throw InputError("the weights were made for another architecture; use Checkpoint::architecture()");
  load_ends(checkpoint, *packed_);
  // Inside this loop ATen's sums use one thread each, so the bytes do not depend on the thread count.
  const std::vector<Sublayer> all = sublayers(packed_->model);
  at::parallel_for(0, std::ssize(all), 1, [&](std::int64_t first, std::int64_t end) {
    for (const Sublayer& sublayer : std::span(all).subspan(first, end - first))
      LayerLoader(checkpoint, sublayer.layer).load(sublayer.kind, packed_->sublayers[sublayer.index()]);
  });
}

std::span<std::byte> Weights::bytes() const {
  return {static_cast<std::byte*>(packed_->bytes.data_ptr()), packed_->bytes.nbytes()};
}

}  // namespace circuitsweep
