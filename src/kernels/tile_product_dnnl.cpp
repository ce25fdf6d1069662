#include <link.h>

#include <filesystem>
#include <format>
#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "kernels/one_thread.h"
#include "kernels/tile_product.h"

namespace circuitsweep::kernels {
namespace {

using Description = dnnl::matmul::primitive_desc;
using Memory = dnnl::memory;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

Memory::desc matrix(Memory::dim rows, Memory::dim columns, const Memory::dims& strides, bool bfloat16) {
  return {{rows, columns}, bfloat16 ? Memory::data_type::bf16 : Memory::data_type::f32, strides};
}

struct Operands {
  Operands(const ProductShape& shape, Memory::dim rows)
      : a(matrix(rows, shape.k, {shape.a_stride, 1}, shape.bfloat16)),
        b(matrix(shape.k, shape.n,
                 shape.transposed ? Memory::dims{1, shape.b_stride} : Memory::dims{shape.b_stride, 1},
                 shape.bfloat16)),
        c(matrix(rows, shape.n, {shape.c_stride, 1}, false)) {}

  Memory::desc a;
  Memory::desc b;
  Memory::desc c;
};

// Empty where this processor has no such product.
Description describe(const ProductShape& shape, Memory::dim rows) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // so that threads can share the primitive
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);        // whatever the environment says
  if (shape.accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  const Operands operands(shape, rows);
  return {engine(), operands.a, operands.b, operands.c, attributes, /*allow_empty=*/true};
}

// LibTorch holds a copy of oneDNN and exports the routine that sets up its general product. Where LibTorch
// is loaded first, ours is never set up, and falls back to plain loops.
bool has_general_product() {
#ifdef __x86_64__
  const auto first_is_ours = [](dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
    const std::string name = std::filesystem::path(library->dlpi_name).filename();
    if (name.starts_with("libtorch_cpu")) return -1;
    return name.starts_with("libdnnl") ? 1 : 0;
  };
  static const bool kLoadedFirst = dl_iterate_phdr(first_is_ours, nullptr) == 1;
  return kLoadedFirst;
#else
  return false;
#endif
}

// Leaving the rows open selects the general product. That generates no code for each new shape, and is the
// faster by 4 to 12% unless b is transposed or narrow.
Description choose(const ProductShape& shape) {
  if (has_general_product() && !shape.transposed && shape.n > 64) {
    Description general = describe(shape, DNNL_RUNTIME_DIM_VAL);
    if (general && !std::string_view(general.impl_info_str()).starts_with("ref")) return general;
  }
  Description exact = describe(shape, shape.m);
  if (!exact) throw std::runtime_error("this processor has no bfloat16 matrix product; use dtype: float32");
  return exact;
}

}  // namespace

std::string tile_product_source() {
  return std::format("oneDNN {}.{} {:x}{}", dnnl::version()->major, dnnl::version()->minor,
                     static_cast<int>(dnnl::get_effective_cpu_isa()),
                     has_general_product() ? " general" : "");
}

TileProduct tile_product(const ProductShape& shape) {
  const OneThread serial;
  const Description description = choose(shape);
  return [matmul = dnnl::matmul(description), operands = Operands(shape, shape.m),
          pad = description.scratchpad_desc()](const Product& product) {
    thread_local const dnnl::stream stream(engine());
    thread_local std::vector<std::byte> scratch;
    if (scratch.size() < pad.get_size()) scratch.resize(pad.get_size());
    matmul.execute(stream, {{DNNL_ARG_SRC, Memory(operands.a, engine(), const_cast<void*>(product.a))},
                            {DNNL_ARG_WEIGHTS, Memory(operands.b, engine(), const_cast<void*>(product.b))},
                            {DNNL_ARG_DST, Memory(operands.c, engine(), product.c)},
                            {DNNL_ARG_SCRATCHPAD, Memory(pad, engine(), scratch.data())}});
  };
}

}  // namespace circuitsweep::kernels
