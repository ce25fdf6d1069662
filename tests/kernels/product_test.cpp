// Matrix products of random shapes against float64 loops. The tiny models of the engine's tests are too small
// to fill several tiles.

#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <vector>

#include "base/random.h"
#include "gpu/runtime.h"
#include "kernels/cpu_backend.h"
#include "kernels/device_tensors.h"

namespace circuitsweep::kernels {
namespace {

// Random values that are exact in the operands' type.
class Values {
 public:
  Values(std::int64_t count, bool bfloat16, Random& random) : floats_(count) {
    for (float& value : floats_) {
      value = static_cast<float>(random.uniform() - 0.5);
      if (!bfloat16) continue;
      halves_.push_back(to_bfloat16(value));
      value = bits_as<float>(std::uint32_t{halves_.back()} << 16);
    }
  }
  const std::vector<float>& floats() const { return floats_; }
  at::Tensor on(at::Device device) const {
    return upload(halves_.empty() ? std::as_bytes(std::span(floats_)) : std::as_bytes(std::span(halves_)),
                  device);
  }

 private:
  std::vector<float> floats_;
  std::vector<std::uint16_t> halves_;
};

ProductShape random_shape(bool bfloat16, Random& random) {
  const auto up_to = [&](std::uint64_t most) { return static_cast<std::int64_t>(1 + random.below(most)); };
  // One side at a time is long enough for several tiles.
  const std::int64_t long_side = up_to(4);
  ProductShape shape{.m = up_to(long_side == 1 ? 1700 : 200),
                     .n = up_to(long_side == 2 ? 2200 : 150),
                     .k = up_to(long_side == 3 ? 4400 : 150),
                     .transposed = up_to(2) == 1,
                     .bfloat16 = bfloat16,
                     .accumulate = up_to(2) == 1};
  shape.a_stride = shape.k + up_to(4) - 1;
  shape.b_stride = (shape.transposed ? shape.k : shape.n) + up_to(4) - 1;
  shape.c_stride = shape.n + up_to(4) - 1;
  return shape;
}

class Problem {
 public:
  Problem(const ProductShape& shape, Random& random)
      : shape_(shape),
        a_(shape_.m * shape_.a_stride, shape.bfloat16, random),
        b_((shape_.transposed ? shape_.n : shape_.k) * shape_.b_stride, shape.bfloat16, random),
        c_((shape_.m + 1) * shape_.c_stride, false, random) {}

  std::vector<float> solve(Backend& backend, at::Device device = at::kCPU) const {
    const at::Tensor c = c_.on(device).view(at::kFloat);
    backend.multiply(
        shape_, {{.a = a_.on(device).data_ptr(), .b = b_.on(device).data_ptr(), .c = c.data_ptr<float>()}});
    const at::Tensor result = on_host(c);
    return {std::from_range, std::span(result.data_ptr<float>(), result.numel())};
  }

  // What lies beside and below the result must stay as it was.
  void check(const std::vector<float>& c) const {
    for (std::int64_t at = 0; at < std::ssize(c); ++at) {
      const std::int64_t row = at / shape_.c_stride;
      const std::int64_t column = at % shape_.c_stride;
      const bool inside = row < shape_.m && column < shape_.n;
      const double before = inside && !shape_.accumulate ? 0 : c_.floats()[at];
      ASSERT_NEAR(c[at], before + (inside ? dot(row, column) : 0), inside ? 1e-4 : 0)
          << "row " << row << " of " << shape_.m << ", column " << column << " of " << shape_.n << ", k "
          << shape_.k;
    }
  }

 private:
  std::int64_t in_b(std::int64_t i, std::int64_t column) const {
    return shape_.transposed ? column * shape_.b_stride + i : i * shape_.b_stride + column;
  }

  double dot(std::int64_t row, std::int64_t column) const {
    double sum = 0;
    for (std::int64_t i = 0; i < shape_.k; ++i)
      sum += static_cast<double>(a_.floats()[row * shape_.a_stride + i]) * b_.floats()[in_b(i, column)];
    return sum;
  }

  ProductShape shape_;
  Values a_;
  Values b_;
  Values c_;
};

enum class Library { OneDnn, Aten };

class Products : public ::testing::TestWithParam<std::tuple<Library, Precision>> {};

INSTANTIATE_TEST_SUITE_P(Cpu, Products,
                         ::testing::Combine(::testing::Values(Library::OneDnn, Library::Aten),
                                            ::testing::Values(Precision::Float32, Precision::BFloat16)),
                         [](const auto& test) {
                           return std::string(std::get<0>(test.param) == Library::Aten ? "aten" : "onednn") +
                                  (std::get<1>(test.param) == Precision::Float32 ? "_float32" : "_bfloat16");
                         });

// The instruction set chooses only the tiles' widths here, so every processor can try all of them.
TEST_P(Products, MatchFloat64WithTheSameBitsOnAnyNumberOfThreads) {
  const auto library = std::get<0>(GetParam()) == Library::Aten ? aten_library() : dnnl_library();
  if (!library) GTEST_SKIP() << "this build has no oneDNN";
  const bool bfloat16 = std::get<1>(GetParam()) == Precision::BFloat16;
  try {
    library->prepare(
        {.m = 1, .n = 1, .k = 1, .a_stride = 1, .b_stride = 1, .c_stride = 1, .bfloat16 = bfloat16});
  } catch (const std::runtime_error& error) {
    if (!bfloat16) throw;
    GTEST_SKIP() << error.what();
  }
  Random random(1);
  for (const InstructionSet instructions :
       {InstructionSet::Baseline, InstructionSet::Avx2, InstructionSet::Avx512}) {
    const auto alone = cpu_backend({.threads = 1, .instructions = instructions, .library = *library});
    const auto shared = cpu_backend({.threads = 3, .instructions = instructions, .library = *library});
    for (int trial = 0; trial < 50 && !HasFailure(); ++trial) {
      const Problem problem(random_shape(bfloat16, random), random);
      const std::vector<float> c = problem.solve(*alone);
      problem.check(c);
      EXPECT_TRUE(problem.solve(*shared) == c);
    }
  }
}

TEST(CudaProducts, MatchFloat64) {
  if (visible_gpus().empty()) GTEST_SKIP() << "no GPU";
  const auto backend = gpu::runtime().backend(0);
  Random random(1);
  for (int trial = 0; trial < 24 && !HasFailure(); ++trial) {
    const Problem problem(random_shape(trial % 2 == 0, random), random);
    problem.check(problem.solve(*backend, tensor_device({DeviceKind::Cuda})));
  }
}

}  // namespace
}  // namespace circuitsweep::kernels
