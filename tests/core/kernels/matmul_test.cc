#include "core/kernels/matmul/matmul.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "core/kernels/copy/memory_order.h"
#include "core/kernels/primitives/preference.h"
#include "tests/core/kernels/product_test.h"

namespace tensord::kernels {
namespace {

using enum Dtype;
using testing::HasSubstr;
using enum ProductTest::Order;
using Case = ProductTest::Case;

constexpr Case kSimdCases[] = {
    {1, 33, 1, kRows, kRows, "dot products"},
    {203, 77, 1, kRows, kRows, "dot products"},
    {3, 45, 130, kRows, kColumns, "dot products"},
    {9, 8300, 2, kRows, kRows, "dot products"},
    {1, 40001, 1, kGapped, kGapped, "dot products"},
    {70, 301, 4, kGapped, kRows, "dot products"},
    {1, 259, 4099, kRows, kRows, "weighted rows"},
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

class MatmulTest : public ProductTest {};

TEST_P(MatmulTest, SimdKernelsMatchTheNaiveProductOnEveryTarget) {
  const ScopedPreference own(Provider::kTensord);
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

TEST_P(MatmulTest, AMatrixTimesItsTransposeIsComputedByHalves) {
  for (const auto& [rows, inner] : {std::pair{301, 97}, {97, 1100}}) {
    const Tensor a = Random({rows, inner});
    const Tensor expected =
        NaiveProduct(a, Clone(context_, Transposed(a)).value());
    for (const Dtype dtype : {kF32, kF64}) {
      for (const Order order : {kRows, kColumns}) {
        const Tensor x = Laid(a, dtype, order);
        EXPECT_TRUE(Equals(Multiply(x, Transposed(x), dtype), expected));
        EXPECT_THAT(Kernel(), HasSubstr("symmetric"));
      }
    }
  }
}

TEST_P(MatmulTest, LongAndBatchedProductsByHalvesAreWhole) {
  for (const Shape& shape : {Shape{1, 99, 17001}, Shape{3, 200, 211}}) {
    const Tensor x = As(Random(shape), kF32);
    const Tensor copy = Clone(context_, Transposed(x)).value();
    const Tensor expected = Multiply(x, copy, kF32);
    EXPECT_TRUE(Equals(Multiply(x, Transposed(x), kF32), expected));
    EXPECT_THAT(Kernel(), HasSubstr("symmetric"));
  }
}

TEST_P(MatmulTest, TinyProductsAreDoneInScalars) {
  Check({3, 4, 2, kGapped, kColumns, "scalar"},
        {{kF32, kF32, kF32}, {kI64, kI64, kI64}, {kF32, kF64, kI32}});
  for (int64_t inner = 1; inner <= 4; ++inner) {
    for (int64_t columns = 1; columns <= 4; ++columns) {
      Check({4100, inner, columns, kColumns, kRows, "scalar"},
            {{kF64, kF64, kF64}});
    }
  }
}

TEST_P(MatmulTest, LargeDoubleProductsGoThroughOpenBlas) {
  Check({260, 257, 259, kColumns, kRows, "OpenBLAS"}, {{kF64, kF64, kF64}});
}

TEST_P(MatmulTest, OneDnnReadsOperandsWhereTheyLie) {
  const ScopedPreference dnnl(Provider::kOneDnn);
  for (const Shape& shape :
       {Shape{1, 1025, 513}, Shape{4097, 65, 1}, Shape{3, 2049, 65},
        Shape{97, 61, 129}, Shape{5, 17001, 6}, Shape{577, 1, 513}}) {
    for (const Order a : {kRows, kColumns}) {
      for (const Order b : {kRows, kColumns}) {
        Check({shape[0], shape[1], shape[2], a, b, OneDnn()},
              {{kF32, kF32, kF32}});
      }
    }
  }
  Check({97, 62, 129, kRows, kColumns, ""},
        {{kBf16, kBf16, kBf16}, {kF16, kF16, kF16}});
}

TEST_P(MatmulTest, OneDnnTakesBatchesOfSmallMatricesInAnyOrderOfAxes) {
  // Of [outer, inner, rows, columns], in memory.
  const Axes orders[] = {
      {0, 1, 2, 3}, {0, 1, 3, 2}, {0, 2, 1, 3}, {3, 0, 1, 2}};
  const auto item = [](const Tensor& x, int64_t i) {
    return x.View(
        x.layout().Selected(0, i / 45).Selected(0, i % 45 % x.shape()[1]));
  };
  const Tensor a = Random({2, 45, 13, 17});
  for (const int64_t count : {45, 1}) {
    const Tensor b = Random({2, count, 17, 19});
    std::vector<Tensor> expected;
    expected.reserve(90);
    for (int64_t i = 0; i < 90; ++i) {
      expected.push_back(NaiveProduct(item(a, i), item(b, i)));
    }
    for (const Axes& left : orders) {
      for (const Axes& right : orders) {
        const Tensor c =
            Multiply(InOrder(context_, As(a, kF32), left).value(),
                     InOrder(context_, As(b, kF32), right).value(), kF32);
        for (int64_t i = 0; i < 90; ++i) {
          ASSERT_TRUE(Equals(item(c, i), expected[i])) << Kernel();
        }
      }
    }
  }
  Multiply(As(a, kF32), As(Random({2, 45, 17, 19}), kF32), kF32);
  EXPECT_THAT(Kernel(), HasSubstr(OneDnn()));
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
