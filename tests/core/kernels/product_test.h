// A fixture that checks matrix products against a naive one.

#ifndef TENSORD_TESTS_CORE_KERNELS_PRODUCT_TEST_H_
#define TENSORD_TESTS_CORE_KERNELS_PRODUCT_TEST_H_

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/matmul/block_product.h"
#include "core/kernels/matmul/matmul.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {

class ProductTest : public ThreadedTest {
 public:
  enum Order { kRows, kColumns, kGapped };

  // c[m, n] = a[m, k] b[k, n], and words from the name of the kernel for it.
  struct Case {
    int64_t m;
    int64_t k;
    int64_t n;
    Order a;
    Order b;
    const char* kernel;
  };

 protected:
  ProductTest() { context_.ExplainInto(&explanation_); }
  ~ProductTest() override { hwy::SetSupportedTargetsForTest(0); }

  // Small integers, whose sums are exact in f32 in any order.
  Tensor Random(ShapeView shape, int least = -8, int most = 8) {
    std::vector<int64_t> elements(CountOf(shape));
    for (int64_t& element : elements) {
      element = least + static_cast<int>(random_() % (most - least + 1));
    }
    return TensorOf(elements, shape);
  }

  Tensor As(const Tensor& x, Dtype dtype) const {
    return Clone(context_, AsDtype(context_, x, dtype).value()).value();
  }

  // The same matrix in another dtype and layout.
  Tensor Laid(const Tensor& matrix, Dtype dtype, Order order) const {
    const int64_t rows = matrix.shape()[0];
    const int64_t columns = matrix.shape()[1];
    Layout layout = Layout::RowMajor(matrix.shape());
    if (order == kColumns) layout.strides = {1, rows};
    if (order == kGapped) {
      layout.strides = {-2 * columns, 2};
      layout.offset = 2 * columns * (rows - 1);
    }
    Tensor laid = Full(context_, dtype, {2, rows, columns}, Scalar(99))
                      .value()
                      .View(layout);
    EXPECT_TRUE(Copy(context_, As(matrix, dtype), laid).ok());
    return laid;
  }

  // Wraps at 64 bits.
  Tensor NaiveProduct(const Tensor& a, const Tensor& b) const {
    const int64_t m = a.shape()[0];
    const int64_t k = a.shape()[1];
    const int64_t n = b.shape()[1];
    const std::vector<uint64_t> left = ElementsOf<uint64_t>(a);
    const std::vector<uint64_t> right = ElementsOf<uint64_t>(b);
    Tensor c = Full(context_, Dtype::kI64, {m, n}, Scalar(0)).value();
    for (int64_t i = 0; i < m; ++i) {
      uint64_t* sums = c.mutable_data<uint64_t>() + i * n;
      for (int64_t p = 0; p < k; ++p) {
        const uint64_t factor = left[i * k + p];
        const uint64_t* row = &right[p * n];
        for (int64_t j = 0; j < n; ++j) sums[j] += factor * row[j];
      }
    }
    return c;
  }

  Tensor Multiply(const Tensor& a, const Tensor& b, Dtype dtype) {
    explanation_.clear();
    return Matmul(context_, a, b, dtype).value();
  }

  // Words from the name of the kernel that runs what is meant for oneDNN.
  static const char* OneDnn() {
    return DnnlHas({Dtype::kF32, Dtype::kF32, Dtype::kF32}) ? "oneDNN" : "";
  }

  std::string Kernel() const { return absl::StrJoin(explanation_, "; "); }

  // Whether `actual` equals `expected` cast to its dtype.
  bool Equals(const Tensor& actual, const Tensor& expected) const {
    const Tensor same =
        Evaluate(context_,
                 Call("equal", {actual, As(expected, actual.dtype())}))
            .value();
    return actual.shape() == expected.shape() &&
           std::count(same.data<bool>(), same.data<bool>() + same.count(),
                      false) == 0;
  }

  struct Dtypes {
    Dtype a;
    Dtype b;
    Dtype result;
  };

  void Check(const Case& c, const std::vector<Dtypes>& all,
             const std::vector<int64_t>& targets = {0}) {
    const Tensor a = Random({c.m, c.k});
    const Tensor b = Random({c.k, c.n});
    const Tensor expected = NaiveProduct(a, b);
    for (const Dtypes& dtypes : all) {
      const Tensor left = Laid(a, dtypes.a, c.a);
      const Tensor right = Laid(b, dtypes.b, c.b);
      for (const int64_t target : targets) {
        SCOPED_TRACE(absl::StrCat(left.type(), " @ ", right.type(), " into ",
                                  dtypes.result, " on target ", target));
        hwy::SetSupportedTargetsForTest(target);
        const Tensor actual = Multiply(left, right, dtypes.result);
        EXPECT_THAT(Kernel(), testing::HasSubstr(c.kernel));
        EXPECT_EQ(actual.dtype(), dtypes.result);
        EXPECT_TRUE(Equals(actual, expected));
      }
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  std::mt19937 random_{std::mt19937::default_seed + GetParam()};
  std::vector<std::string> explanation_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_TESTS_CORE_KERNELS_PRODUCT_TEST_H_
