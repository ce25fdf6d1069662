// Every vector width against plain loops, since the engine's tests meet only this processor's widest.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "base/random.h"
#include "kernels/cpu_lanes.h"

namespace circuitsweep::kernels {
namespace {

// Row-major, with rows of values in [-0.5, 0.5).
class Matrix {
 public:
  Matrix(int rows, int columns, Random& random) : columns_(columns), values_(rows * columns) {
    for (float& value : values_) value = static_cast<float>(random.uniform() - 0.5);
  }
  auto rows() {
    return [this](int row) { return values_.data() + row * columns_; };
  }

 private:
  int columns_;
  std::vector<float> values_;
};

template <class Term>
double plain_sum(int count, Term term) {
  double total = 0;
  for (int i = 0; i < count; ++i) total += term(i);
  return total;
}

template <class L>
class Lanes : public ::testing::Test {
 protected:
  static constexpr double kTolerance = 2e-5;

  // check(tokens, width, count) for sizes on both sides of every block.
  template <class Check>
  static void for_each_size(Check check) {
    for (int tokens = 1; tokens <= L::kTogether; ++tokens) {
      for (const int width : {3, 12, 16, 64, 80, 131, 256}) {
        for (const int count : {1, 5, 16, 17, 35}) check(tokens, width, count);
      }
    }
  }

  Random random{1};
};
using Widths = ::testing::Types<CpuLanes<4>, CpuLanes<8>, CpuLanes<16>>;
TYPED_TEST_SUITE(Lanes, Widths, );

TYPED_TEST(Lanes, DotsMatchAndLeaveFinitePadding) {
  this->for_each_size([&](int tokens, int width, int count) {
    Matrix queries(tokens, width, this->random);
    Matrix keys(count, width, this->random);
    const int padded = with_padding(count);
    std::vector<float> products(tokens * padded, std::numeric_limits<float>::quiet_NaN());
    const auto x = row_group<TypeParam>(tokens, queries.rows());
    const auto out = row_group<TypeParam>(tokens, [&](int t) { return products.data() + t * padded; });
    TypeParam::dots(x, width, count, keys.rows(), out);
    for (const float product : products) ASSERT_TRUE(std::isfinite(product));
    for (int entry = 0; entry < tokens * count; ++entry) {
      const auto term = [&](int i) { return x[entry / count][i] * keys.rows()(entry % count)[i]; };
      ASSERT_NEAR(out[entry / count][entry % count], plain_sum(width, term), this->kTolerance);
    }
  });
}

TYPED_TEST(Lanes, WeighedSumsMatch) {
  this->for_each_size([&](int tokens, int width, int count) {
    Matrix weights(tokens, count, this->random);
    Matrix values(count, width, this->random);
    Matrix sums(tokens, width, this->random);
    const auto w = row_group<TypeParam>(tokens, weights.rows());
    const auto out = row_group<TypeParam>(tokens, sums.rows());
    TypeParam::weigh(w, width, count, values.rows(), out);
    for (int entry = 0; entry < tokens * width; ++entry) {
      const auto term = [&](int j) { return w[entry / width][j] * values.rows()(j)[entry % width]; };
      ASSERT_NEAR(out[entry / width][entry % width], plain_sum(count, term), this->kTolerance);
    }
  });
}

TYPED_TEST(Lanes, ReductionsMatch) {
  for (const int count : {1, 15, 33, 127, 128, 300}) {
    Matrix matrix(1, count, this->random);
    const auto value = [x = matrix.rows()(0)](int i) { return x[i]; };
    EXPECT_NEAR(TypeParam::sum(count, value), plain_sum(count, value), this->kTolerance);
    EXPECT_EQ(TypeParam::max(count, value), *std::max_element(matrix.rows()(0), matrix.rows()(1)));
  }
}

}  // namespace
}  // namespace circuitsweep::kernels
