#include "core/kernels/matmul/matmul.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/matmul/dnnl_gemm.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using enum Dtype;
using testing::HasSubstr;
using testing::Not;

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

constexpr Case kSimdCases[] = {
    {1, 33, 1, kRows, kRows, "dot products"},
    {203, 77, 1, kRows, kRows, "dot products"},
    {3, 45, 130, kRows, kColumns, "dot products"},
    {9, 8300, 2, kRows, kRows, "dot products"},
    {1, 40001, 1, kGapped, kGapped, "dot products"},
    {70, 301, 4, kGapped, kRows, "dot products"},
    {1, 301, 2101, kRows, kRows, "weighted rows"},
    {131, 23, 3, kColumns, kRows, "weighted rows"},
    {4, 270, 101, kColumns, kGapped, "weighted rows"},
    {5, 7, 5, kRows, kRows, "panels"},
    {61, 290, 263, kRows, kRows, "panels"},
    {211, 35, 17, kColumns, kColumns, "panels"},
    {11, 1100, 131, kRows, kColumns, "panels"},
    {140, 33, 9, kColumns, kGapped, "panels"},
    {50, 19, 43, kGapped, kGapped, "panels"},
    {7, 17000, 6, kColumns, kRows, "panels"},
};

class MatmulTest : public ThreadedTest {
 protected:
  MatmulTest() { context_.ExplainInto(&explanation_); }
  ~MatmulTest() override { hwy::SetSupportedTargetsForTest(0); }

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
    Tensor c = Full(context_, kI64, {m, n}, Scalar(0)).value();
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
        EXPECT_THAT(Kernel(), HasSubstr(c.kernel));
        EXPECT_EQ(actual.dtype(), dtypes.result);
        EXPECT_TRUE(Equals(actual, expected));
      }
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  std::mt19937 random_{std::mt19937::default_seed + GetParam()};
  std::vector<std::string> explanation_;
};

TEST_P(MatmulTest, SimdKernelsMatchTheNaiveProductOnEveryTarget) {
  for (const Case& c : kSimdCases) {
    Check(c,
          {{kF32, kF32, kF32},
           {kF64, kF64, kF64},
           {kF16, kF16, kF16},
           {kBf16, kBf16, kBf16},
           {kF16, kF32, kF32},
           {kF32, kBf16, kF32},
           {kI8, kF32, kF32},
           {kF16, kF64, kF64},
           {kI8, kI8, kI8},
           {kI8, kI8, kI32},
           {kI32, kI16, kI32},
           {kI64, kI64, kI64}},
          hwy::SupportedAndGeneratedTargets());
  }
}

TEST_P(MatmulTest, AMatrixTimesItsTransposeHasTheBitsOfAnyOtherProduct) {
  for (const Shape& shape : {Shape{1, 301, 300}, Shape{3, 130, 70},
                             Shape{1, 133, 17000}, Shape{1, 9, 200}}) {
    for (const Dtype dtype : {kF32, kF64}) {
      const Tensor a =
          Evaluate(context_, Expression(As(Random(shape), dtype)) / 7).value();
      const Tensor copy = Clone(context_, a).value();
      const Layout turned = a.layout().Moved(1, 2);
      EXPECT_TRUE(Equals(Multiply(a, a.View(turned), dtype),
                         Multiply(a, copy.View(turned), dtype)))
          << absl::StrCat(a.type());
    }
  }
}

TEST_P(MatmulTest, TinyProductsAreDoneInScalars) {
  Check({3, 4, 2, kGapped, kColumns, "scalar"},
        {{kF32, kF32, kF32}, {kI64, kI64, kI64}, {kF32, kF64, kI32}});
}

TEST_P(MatmulTest, LargeDoubleProductsGoThroughOpenBlasExceptOnAvx2) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    Check({260, 257, 259, kColumns, kRows,
           target == HWY_AVX2 ? "panels" : "OpenBLAS"},
          {{kF64, kF64, kF64}}, {target});
  }
}

TEST_P(MatmulTest, MiddlingFloatProductsGoThroughOneDnn) {
  Check({297, 64, 1500, kRows, kColumns, "oneDNN"}, {{kF32, kF32, kF32}});
  Check({130, 65, 2051, kColumns, kRows, "oneDNN"}, {{kF32, kF32, kF32}});
  EXPECT_THAT(Kernel(), Not(HasSubstr("ref")));
}

TEST_P(MatmulTest, NarrowDtypesGoThroughOneDnnIfTheCpuHasInstructions) {
  const DnnlFeatures features = DnnlFeaturesInUse();
  Check({270, 259, 261, kRows, kColumns, features.bf16 ? "oneDNN" : "panels"},
        {{kBf16, kBf16, kBf16}});
  Check({270, 259, 261, kRows, kRows, features.vnni ? "oneDNN" : "panels"},
        {{kI8, kI8, kI32}, {kI8, kI8, kI8}});
}

TEST_P(MatmulTest, ComplexProductsGoThroughOpenBlas) {
  for (const Case& c : {Case{1, 5, 1, kRows, kGapped, "OpenBLAS"},
                        Case{1030, 1100, 1, kColumns, kRows, "OpenBLAS"},
                        Case{1, 70, 1025, kRows, kColumns, "OpenBLAS"},
                        Case{1030, 3, 70, kColumns, kRows, "OpenBLAS"},
                        Case{9, 1100, 530, kGapped, kColumns, "OpenBLAS"},
                        Case{2, 20000, 3, kRows, kRows, "OpenBLAS"}}) {
    Check(c, {{kC64, kC64, kC64}, {kI8, kC128, kC128}});
  }
}

TEST_P(MatmulTest, IntegersAreExactAndWrap) {
  // Sums of two such products overflow 16 bits, and all of them f32's 24.
  const Tensor bytes = Random({130, 1100}, 200, 255);
  const Tensor negative = Random({1100, 130}, -128, -100);
  EXPECT_TRUE(Equals(Multiply(As(bytes, kU8), As(negative, kI8), kI32),
                     NaiveProduct(bytes, negative)));

  const auto huge = [&](ShapeView shape) {
    const Scalar factor(int64_t{0x0123456789abcdef});
    return Evaluate(context_, Expression(Random(shape)) * factor).value();
  };
  for (const int64_t n : {1, 19}) {
    const Tensor a = huge({13, 21});
    const Tensor b = huge({21, n});
    for (const Dtype dtype : {kU16, kI32, kU64, kI64}) {
      EXPECT_TRUE(Equals(Multiply(As(a, dtype), As(b, dtype), dtype),
                         NaiveProduct(a, b)));
    }
  }
}

TEST_P(MatmulTest, BatchesBroadcast) {
  const std::pair<Shape, Shape> shapes[] = {
      {{6, 7, 9}, {1, 9, 10}},        {{6, 1, 9}, {1, 9, 10}},
      {{6, 3, 4}, {6, 4, 2}},         {{1, 7, 9}, {6, 9, 1}},
      {{6, 2, 17000}, {6, 17000, 5}}, {{6, 33, 40}, {6, 40, 35}}};
  const auto item = [](const Tensor& x, int64_t i) {
    return x.View(x.layout().Selected(0, i % x.shape()[0]));
  };
  for (const auto& [left, right] : shapes) {
    const Tensor a = Random(left);
    const Tensor b = Random(right);
    const Tensor c = Multiply(As(a, kF32), As(b, kF32), kF32);
    for (int64_t i = 0; i < 6; ++i) {
      EXPECT_TRUE(Equals(item(c, i), NaiveProduct(item(a, i), item(b, i))));
    }
  }
}

TEST_P(MatmulTest, RowsInAReversedOrRepeatedBatchKeepTheirOrder) {
  const Tensor a = Random({6, 1, 9});
  const Tensor b = Random({9, 10});
  for (const Dtype dtype : {kF32, kC64}) {
    for (const int64_t step : {-1, 0}) {
      const Layout batch = a.layout().Sliced(0, 5, 6, step);
      const Tensor c = Multiply(As(a, dtype).View(batch), As(b, dtype), dtype);
      EXPECT_TRUE(Equals(c.View(c.layout().Selected(1, 0)),
                         NaiveProduct(a.View(batch.Selected(1, 0)), b)));
    }
  }
}

TEST_P(MatmulTest, ZeroTimesInfinityIsNanInItsOwnRowOnly) {
  std::vector<Case> cases(std::begin(kSimdCases), std::end(kSimdCases));
  cases.push_back({297, 64, 1500, kRows, kColumns});
  for (const Case& c : cases) {
    const Tensor a = Full(context_, kF32, {c.m, c.k}, Scalar(1)).value();
    a.mutable_data<float>()[c.k - 1] = std::numeric_limits<float>::infinity();
    const Tensor b = Full(context_, kF32, {c.k, c.n}, Scalar(0)).value();
    const std::vector<float> sums = ElementsOf<float>(
        Multiply(Laid(a, kF32, c.a), Laid(b, kF32, c.b), kF32));
    const auto second_row = sums.begin() + c.n;
    EXPECT_TRUE(std::all_of(sums.begin(), second_row,
                            [](float sum) { return std::isnan(sum); }));
    EXPECT_EQ(std::count(second_row, sums.end(), 0), (c.m - 1) * c.n);
  }
}

TEST_P(MatmulTest, SubnormalsAreNotFlushed) {
  const auto full = [&](Dtype dtype, ShapeView shape, double value) {
    return Full(context_, dtype, shape, Scalar(value)).value();
  };
  for (const Dtype dtype : {kBf16, kF32}) {
    const Tensor c = Multiply(full(dtype, {512, 64}, 0x1p-130),
                              full(dtype, {64, 512}, 0x1p20), dtype);
    EXPECT_EQ(c.At(0).As<double>(), 0x1p-104);
  }
}

TEST_P(MatmulTest, ALongSumKeepsItsSmallTerms) {
  const Tensor one = Tensor::Of(context_, kF32, Scalar(1)).value();
  const Tensor ones = one.View(one.layout().BroadcastTo({(1 << 25) + 4}));
  EXPECT_EQ(Multiply(ones, ones, kF32).At(0).As<int64_t>(), (1 << 25) + 4);
}

TEST_P(MatmulTest, AWeightIsPackedOnItsSecondUseAndDroppedWhenWritten) {
  const Tensor x = Random({7, 500});
  const Tensor w = Random({500, 523});
  const Tensor weight = As(w, kF32);
  const auto multiply = [&] {
    EXPECT_TRUE(
        Equals(Multiply(As(x, kF32), weight, kF32), NaiveProduct(x, w)));
    return Kernel();
  };
  const int64_t unpacked = context_.budget().used();
  EXPECT_THAT(multiply(), Not(HasSubstr("packed")));
  EXPECT_THAT(multiply(), HasSubstr("packed"));
  EXPECT_THAT(multiply(), HasSubstr("packed"));
  EXPECT_GE(context_.budget().used(), unpacked + weight.bytes());

  weight.mutable_data<float>()[1234] = w.mutable_data<int64_t>()[1234] = 100;
  EXPECT_EQ(context_.budget().used(), unpacked);
  EXPECT_THAT(multiply(), Not(HasSubstr("packed")));
  EXPECT_THAT(multiply(), HasSubstr("packed"));
}

TEST_P(MatmulTest, AnotherViewOfAPackedWeightGetsItsOwnElements) {
  const Tensor x = Random({7, 500});
  const Tensor w = Random({501, 523});
  const Tensor weight = As(w, kF32);
  for (const int64_t first : {0, 0, 1, 1}) {
    const Layout rows = w.layout().Sliced(0, first, 500);
    EXPECT_TRUE(Equals(Multiply(As(x, kF32), weight.View(rows), kF32),
                       NaiveProduct(x, w.View(rows))));
  }
}

TEST_P(MatmulTest, ASearchMatrixIsNeitherPackedNorConverted) {
  const Tensor docs = As(Random({20000, 96}), kF16);
  const auto budget = std::make_shared<Budget>("limit", docs.bytes() / 2);
  const Context frugal(allocator_, budget, pool_);
  const auto turned = [](const Tensor& x) {
    return x.View(x.layout().Moved(0, 1));
  };
  for (const int64_t count : {1, 8, 8}) {
    const Tensor queries = As(Random({count, 96}), kF32);
    EXPECT_TRUE(Matmul(frugal, docs, turned(queries), kF32).ok());
    EXPECT_TRUE(Matmul(frugal, queries, turned(docs), kF32).ok());
    EXPECT_LE(budget->used(), queries.bytes());
  }
}

TEST_P(MatmulTest, AnEndlessProductStopsAtItsDeadline) {
  for (const Dtype dtype : {kF32, kI64}) {
    for (const int64_t n : {1, 100}) {
      const Cancellation deadline(absl::Now() + absl::Milliseconds(5));
      const Context hurried(allocator_,
                            std::make_shared<Budget>("limit", 1 << 26), pool_,
                            &deadline);
      const Tensor one = Tensor::Of(context_, dtype, Scalar(1)).value();
      const int64_t k = int64_t{1} << 44;
      const absl::StatusOr<Tensor> c =
          Matmul(hurried, one.View(one.layout().BroadcastTo({n, k})),
                 one.View(one.layout().BroadcastTo({k, n})), dtype);
      EXPECT_EQ(ReasonOf(c.status()), "DEADLINE_EXCEEDED");
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Threads, MatmulTest, testing::Values(1, 3));

}  // namespace
}  // namespace tensord::kernels
