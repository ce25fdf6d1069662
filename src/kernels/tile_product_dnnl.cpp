#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>
#include <vector>

#include "kernels/one_thread.h"
#include "kernels/tile_product.h"

namespace circuitsweep::kernels {
namespace {

using Memory = dnnl::memory;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::matmul::primitive_desc describe(const ProductShape& shape) {
  const auto type = shape.bfloat16 ? Memory::data_type::bf16 : Memory::data_type::f32;
  const Memory::desc a({shape.m, shape.k}, type, {shape.a_stride, 1});
  const Memory::desc b({shape.k, shape.n}, type,
                       shape.transposed ? Memory::dims{1, shape.b_stride} : Memory::dims{shape.b_stride, 1});
  const Memory::desc c({shape.m, shape.n}, Memory::data_type::f32, {shape.c_stride, 1});
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // so that threads can share the primitive
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);        // whatever the environment says
  if (shape.accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  dnnl::matmul::primitive_desc description(engine(), a, b, c, attributes, /*allow_empty=*/shape.bfloat16);
  if (!description)
    throw std::runtime_error("this processor has no bfloat16 matrix product; use dtype: float32");
  return description;
}

}  // namespace

TileProduct tile_product(const ProductShape& shape) {
  const OneThread serial;
  const dnnl::matmul::primitive_desc description = describe(shape);
  return [matmul = dnnl::matmul(description), a = description.src_desc(), b = description.weights_desc(),
          c = description.dst_desc(), pad = description.scratchpad_desc()](const Product& product) {
    thread_local const dnnl::stream stream(engine());
    thread_local std::vector<std::byte> scratch;
    if (scratch.size() < pad.get_size()) scratch.resize(pad.get_size());
    matmul.execute(stream, {{DNNL_ARG_SRC, Memory(a, engine(), const_cast<void*>(product.a))},
                            {DNNL_ARG_WEIGHTS, Memory(b, engine(), const_cast<void*>(product.b))},
                            {DNNL_ARG_DST, Memory(c, engine(), product.c)},
                            {DNNL_ARG_SCRATCHPAD, Memory(pad, engine(), scratch.data())}});
  };
}

}  // namespace circuitsweep::kernels
