// Matrix products of random shapes against float64 loops. The tiny models of the engine's tests are too small
// to fill a tile or a block.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "base/random.h"
#include "kernels/backend.h"
#include "kernels/paired_product.h"
#include "kernels/tile_product.h"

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
  float& operator[](std::int64_t index) { return floats_[index]; }  // of float32 values
  const void* data() const {
    return halves_.empty() ? static_cast<const void*>(floats_.data()) : halves_.data();
  }

 private:
  std::vector<float> floats_;
  std::vector<std::uint16_t> halves_;
};

ProductShape random_shape(bool bfloat16, Random& random) {
  const auto up_to = [&](std::uint64_t most) { return static_cast<std::int64_t>(1 + random.below(most)); };
  // One side at a time is long enough for several tiles or blocks.
  const std::int64_t long_side = up_to(4);
  ProductShape shape{.m = up_to(long_side == 1 ? 1700 : 20),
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

// Large enough for the paired product.
ProductShape layer_shape(Random& random) {
  ProductShape shape = random_shape(false, random);
  const ProductShape more{
      .m = kLeastPaired.m, .n = kLeastPaired.n + 32 * (shape.n % 9) - shape.n, .k = kLeastPaired.k};
  shape.m += more.m;
  shape.n += more.n;
  shape.k += more.k;
  shape.a_stride += more.k;
  shape.b_stride += shape.transposed ? more.k : more.n;
  shape.c_stride += more.n;
  return shape;
}

using Multiply = std::function<void(const ProductShape&, const Product&)>;

class Problem {
 public:
  Problem(const ProductShape& shape, Random& random)
      : shape_(shape),
        a_(shape_.m * shape_.a_stride, shape.bfloat16, random),
        b_((shape_.transposed ? shape_.n : shape_.k) * shape_.b_stride, shape.bfloat16, random),
        c_((shape_.m + 1) * shape_.c_stride, false, random) {}

  float& a(std::int64_t row, std::int64_t i) { return a_[row * shape_.a_stride + i]; }
  float& b(std::int64_t i, std::int64_t column) { return b_[in_b(i, column)]; }

  std::vector<float> solve(const Multiply& multiply) const {
    std::vector<float> c = c_.floats();
    std::vector<float> b_rms(shape_.n);
    for (std::int64_t column = 0; column < shape_.n; ++column) {
      double squares = 0;
      for (std::int64_t i = 0; i < shape_.k; ++i) squares += std::pow(b_.floats()[in_b(i, column)], 2);
      b_rms[column] = static_cast<float>(std::sqrt(squares / static_cast<double>(shape_.k)));
    }
    multiply(shape_, {a_.data(), b_.data(), c.data(), b_rms.data()});
    return c;
  }

  // What lies beside and below the result must stay as it was.
  template <class Tolerance>
  void check(const std::vector<float>& c, Tolerance tolerance) const {
    for (std::int64_t at = 0; at < std::ssize(c); ++at) {
      const std::int64_t row = at / shape_.c_stride;
      const std::int64_t column = at % shape_.c_stride;
      const bool inside = row < shape_.m && column < shape_.n;
      const double before = inside && !shape_.accumulate ? 0 : c_.floats()[at];
      ASSERT_NEAR(c[at], before + (inside ? dot(row, column) : 0), inside ? tolerance(row, column) : 0)
          << "row " << row << " of " << shape_.m << ", column " << column << " of " << shape_.n << ", k "
          << shape_.k;
    }
  }

  void check(const std::vector<float>& c) const {
    check(c, [](std::int64_t, std::int64_t) { return 1e-4; });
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

Multiply on_threads(int threads) {
  return [backend = std::shared_ptr(cpu_backend(threads))](
             const ProductShape& shape, const Product& product) { backend->multiply(shape, {product}); };
}

template <class Shape>
void check_random_products(int trials, Random& random, Shape shape) {
  const Multiply alone = on_threads(1);
  const Multiply shared = on_threads(3);
  for (int trial = 0; trial < trials && !::testing::Test::HasFailure(); ++trial) {
    const Problem problem(shape(), random);
    const std::vector<float> c = problem.solve(alone);
    problem.check(c);
    EXPECT_TRUE(problem.solve(shared) == c);
  }
}

// The parameter is whether the operands are bfloat16.
class Products : public ::testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    try {
      tile_product({1, 1, 1, 1, 1, 1, false, GetParam()});
    } catch (const std::runtime_error& error) {
      if (!GetParam()) throw;
      GTEST_SKIP() << error.what();
    }
  }

  Random random{1};
};
INSTANTIATE_TEST_SUITE_P(Cpu, Products, ::testing::Bool());

TEST_P(Products, MatchFloat64WithTheSameBitsOnAnyNumberOfThreads) {
  check_random_products(200, random, [&] { return random_shape(GetParam(), random); });
}

class PairedProducts : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!can_pair()) GTEST_SKIP() << "this processor does not pair terms";
  }

  static constexpr ProductShape kLayer{
      .m = 50, .n = 256, .k = 768, .a_stride = 768, .b_stride = 256, .c_stride = 256};
  Random random{2};
  Multiply alone = on_threads(1);
};

TEST_F(PairedProducts, MatchFloat64WithTheSameBitsOnAnyNumberOfThreads) {
  check_random_products(40, random, [&] { return layer_shape(random); });
}

// Several products in one call are balanced a strip at a time, and a wide one alone is balanced beforehand.
TEST_F(PairedProducts, GiveTheSameBitsAloneAndInCompany) {
  const Problem problem(kLayer, random);
  std::vector<float> spare(kLayer.m * kLayer.c_stride);
  const auto in_company = [&](const ProductShape& shape, const Product& product) {
    cpu_backend(2)->multiply(shape, {{product.a, product.b, spare.data(), product.b_rms}, product});
  };
  EXPECT_TRUE(problem.solve(in_company) == problem.solve(alone));
}

// A column has one scale for all of its blocks.
TEST_F(PairedProducts, AreAccurateWhereOneBlockHoldsAllOfAColumn) {
  ProductShape shape = kLayer;
  shape.k = shape.a_stride = 16 * kPairedDepth;
  Problem problem(shape, random);
  for (std::int64_t i = kPairedDepth; i < shape.k; ++i) problem.b(i, 0) = 0;
  problem.check(problem.solve(alone));
}

// The worst case: two large values that are paired with each other, in a row or in a column.
TEST_F(PairedProducts, KeepOutliersErrorsWithinTheNorms) {
  constexpr float kOutlier = 1000;
  Problem problem(kLayer, random);
  for (const int i : {3, 4}) problem.a(0, i) = problem.b(i, 0) = kOutlier;
  const auto norm = [](std::int64_t index) {
    return index == 0 ? std::sqrt(2.) * kOutlier : std::sqrt(kLayer.k / 12.);
  };
  problem.check(problem.solve(alone),
                [&](std::int64_t row, std::int64_t column) { return 2e-6 * norm(row) * norm(column); });
}

// Gradients' rows differ by many orders of magnitude, and activations have one sign. Size 0 allows no error.
TEST_F(PairedProducts, AreAccurateForEverySizeOfRowAndColumn) {
  constexpr std::array kSizes{1.F, 0.F, 1e-12F, 1e9F, 0.03F};
  const auto size = [&](std::int64_t index) { return kSizes.at(index % kSizes.size()); };
  Problem problem(kLayer, random);
  for (std::int64_t i = 0; i < kLayer.k; ++i) {
    for (std::int64_t row = 0; row < kLayer.m; ++row) problem.a(row, i) = (problem.a(row, i) + 1) * size(row);
    for (std::int64_t column = 0; column < kLayer.n; ++column) problem.b(i, column) *= size(column);
  }
  problem.check(problem.solve(alone),
                [&](std::int64_t row, std::int64_t column) { return 4e-5 * size(row) * size(column); });
}

TEST_F(PairedProducts, ANanReachesNeitherOtherRowsNorLaterProducts) {
  const ProductShape shape = layer_shape(random);
  Problem problem(shape, random);
  problem.a(13, shape.k - 1) = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> c = problem.solve(alone);
  for (std::int64_t at = 0; at < std::ssize(c); ++at)
    ASSERT_EQ(std::isnan(c[at]), at / shape.c_stride == 13 && at % shape.c_stride < shape.n) << at;
  const Problem next(layer_shape(random), random);
  next.check(next.solve(alone));
}

// What a processor without AVX-512 uses.
TEST_P(Products, TheLibrarysMatchFloat64) {
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    const Problem problem(random_shape(GetParam(), random), random);
    problem.check(problem.solve(
        [](const ProductShape& shape, const Product& product) { tile_product(shape)(product); }));
  }
}

}  // namespace
}  // namespace circuitsweep::kernels
