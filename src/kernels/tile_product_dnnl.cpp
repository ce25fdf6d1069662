#include <algorithm>
#include <format>
#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>
#include <unordered_map>

#include "kernels/one_thread.h"
#include "kernels/scratch.h"
#include "kernels/tile_product.h"

namespace circuitsweep::kernels {
namespace {

using Memory = dnnl::memory;

const dnnl::engine& dnnl_engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

const dnnl::stream& thread_stream() {
  thread_local const dnnl::stream stream(dnnl_engine());
  return stream;
}

Memory view(const Memory::desc& layout, const void* data) {
  return {layout, dnnl_engine(), const_cast<void*>(data)};
}

// Every size is given here, so oneDNN generates code for this shape. Leaving the number of rows open would
// select its general product, which falls back to plain loops if LibTorch was loaded before oneDNN: both
// libraries export the routine that sets that product up.
dnnl::matmul::primitive_desc describe_product(const ProductShape& shape) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // so that threads can share the primitive
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);        // whatever the environment says
  if (shape.accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  using Strides = Memory::dims;
  const Memory::data_type type = shape.bfloat16 ? Memory::data_type::bf16 : Memory::data_type::f32;
  const Memory::desc a({shape.m, shape.k}, type, Strides{shape.a_stride, 1});
  const Memory::desc b({shape.k, shape.n}, type,
                       shape.transposed ? Strides{1, shape.b_stride} : Strides{shape.b_stride, 1});
  const Memory::desc c({shape.m, shape.n}, Memory::data_type::f32, Strides{shape.c_stride, 1});
  return {dnnl_engine(), a, b, c, attributes, /*allow_empty=*/true};
}

TileProduct prepare_matmul(const ProductShape& shape) {
  const OneThread serial;
  const dnnl::matmul::primitive_desc description = describe_product(shape);
  if (!description)
    throw std::runtime_error("this processor has no bfloat16 matrix product; use dtype: float32");
  return [description, matmul = dnnl::matmul(description),
          pad = description.scratchpad_desc().get_size() / sizeof(float)](const Product& product) {
    // Making the arguments takes as long as a small product, so a thread keeps those of its last shape.
    thread_local dnnl::matmul last;
    thread_local std::unordered_map<int, Memory> arguments;
    thread_local Scratch scratch;
    if (last != matmul) {
      arguments = {{DNNL_ARG_SRC, view(description.src_desc(), nullptr)},
                   {DNNL_ARG_WEIGHTS, view(description.weights_desc(), nullptr)},
                   {DNNL_ARG_DST, view(description.dst_desc(), nullptr)},
                   {DNNL_ARG_SCRATCHPAD, view(description.scratchpad_desc(), scratch.at_least(pad))}};
      last = matmul;
    }
    arguments.at(DNNL_ARG_SRC).set_data_handle(const_cast<void*>(product.a));
    arguments.at(DNNL_ARG_WEIGHTS).set_data_handle(const_cast<void*>(product.b));
    arguments.at(DNNL_ARG_DST).set_data_handle(product.c);
    matmul.execute(thread_stream(), arguments);
  };
}

// Copies a tile of b, in float32, to a contiguous [k, n] matrix.
using CompactCopy = std::function<void(const float* b, float* compact)>;

CompactCopy transposing_copy(const ProductShape& shape) {
  const OneThread serial;
  const Memory::desc from({shape.k, shape.n}, Memory::data_type::f32, Memory::dims{1, shape.b_stride});
  const Memory::desc to({shape.k, shape.n}, Memory::data_type::f32, Memory::dims{shape.n, 1});
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // a plain copy needs no scratchpad
  const dnnl::reorder reorder({dnnl_engine(), from, dnnl_engine(), to, attributes});
  return [=](const float* b, float* compact) {
    reorder.execute(thread_stream(), {{DNNL_ARG_FROM, view(from, b)}, {DNNL_ARG_TO, view(to, compact)}});
  };
}

// The rows lie too far apart for the processor to prefetch them unasked.
CompactCopy row_copy(const ProductShape& shape) {
  return [shape](const float* b, float* compact) {
    constexpr std::int64_t kRowsAhead = 8;
    for (std::int64_t row = 0; row < shape.k; ++row, b += shape.b_stride) {
      for (int i = 0; i < shape.n; i += kPadding) __builtin_prefetch(b + kRowsAhead * shape.b_stride + i);
      std::copy_n(b, shape.n, compact + row * shape.n);
    }
  };
}

// If many rows of a read a narrow tile of b, it pays to make the tile contiguous first.
TileProduct prepare_dnnl(const ProductShape& shape) {
  constexpr std::int64_t kFewestRows = 128;
  constexpr std::int64_t kMostColumns = 64;
  if (shape.bfloat16 || shape.accumulate || shape.m < kFewestRows || shape.n > kMostColumns)
    return prepare_matmul(shape);
  ProductShape compact = shape;
  compact.transposed = false;
  compact.b_stride = shape.n;
  return [floats = shape.k * shape.n, copy = shape.transposed ? transposing_copy(shape) : row_copy(shape),
          matmul = prepare_matmul(compact)](const Product& product) {
    thread_local Scratch scratch;
    float* b = scratch.at_least(floats);
    copy(static_cast<const float*>(product.b), b);
    matmul({.a = product.a, .b = b, .c = product.c});
  };
}

}  // namespace

std::optional<ProductLibrary> dnnl_library() {
  return ProductLibrary{
      .identity = std::format("oneDNN {}.{} {:x}", dnnl::version()->major, dnnl::version()->minor,
                              static_cast<int>(dnnl::get_effective_cpu_isa())),
      .prepare = prepare_dnnl,
      .prefers_narrow_tiles = true};
}

}  // namespace circuitsweep::kernels
