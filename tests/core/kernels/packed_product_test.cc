// Linear layers, and the other products whose right operand is packed.

#include "core/kernels/matmul/packed_product.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "core/kernels/nn/linear.h"
#include "core/kernels/primitives/preference.h"
#include "tests/core/kernels/product_test.h"

namespace tensord::kernels {
namespace {

using enum Dtype;
using testing::HasSubstr;
using testing::Not;

constexpr Provider kProviders[] = {Provider::kOneDnn, Provider::kTensord};

class PackedProductTest : public ProductTest {
 protected:
  Tensor Layer(const Tensor& x, const Tensor& weight, const Tensor* bias,
               Dtype dtype = kF32) {
    explanation_.clear();
    return Linear(context_, x, weight, bias, dtype)
        .value()
        .Finish(context_)
        .value();
  }

  Tensor Packed(const Tensor& a, const Tensor& b, Dtype sums) {
    explanation_.clear();
    const Tensor c =
        Tensor::Allocate(context_, sums, {a.shape()[0], b.shape()[1]}).value();
    EXPECT_TRUE(MultiplyPacked(context_, a, b, MatrixOf(c)).ok());
    return c;
  }

  Tensor Evaluated(Expression expression) const {
    return Evaluate(context_, std::move(expression)).value();
  }
};

// The shapes have first, middle and last blocks of every kind.
TEST_P(PackedProductTest, LayersMatchTheNaiveProductInEveryDtypeAndLayout) {
  const Case cases[] = {
      {5, 1100, 72, kRows, kColumns},   {67, 66, 200, kColumns, kRows},
      {21, 1024, 40, kGapped, kGapped}, {1700, 10, 104, kRows, kColumns},
      {6, 33, 1601, kRows, kColumns},   {301, 2100, 1, kRows, kColumns},
      {7, 3, 2, kRows, kRows}};
  const Dtypes all[] = {{kF32, kF32, kF32}, {kBf16, kBf16, kBf16},
                        {kF16, kF16, kF16}, {kF32, kBf16, kF32},
                        {kF32, kI8, kF32},  {kI16, kF16, kF32},
                        {kF64, kF32, kF64}};
  for (const Case& c : cases) {
    const Tensor x = Random({c.m, c.k});
    const Tensor w = Random({c.k, c.n});
    const Tensor bias = Random({c.n});
    const Tensor expected = Evaluated(Expression(NaiveProduct(x, w)) + bias);
    for (const Dtypes& dtypes : all) {
      const Tensor input = Laid(x, dtypes.a, c.a);
      const Tensor weight = Transposed(Laid(w, dtypes.b, c.b));
      for (const Provider provider : kProviders) {
        const ScopedPreference preference(provider);
        EXPECT_TRUE(
            Equals(Layer(input, weight, &bias, dtypes.result), expected))
            << absl::StrCat(input.type(), weight.type(), " by ", Kernel());
      }
    }
  }
}

TEST_P(PackedProductTest, PanelsOfEveryTargetGiveTheNaiveProduct) {
  const Tensor x = Random({70, 530});
  const Tensor w = Random({530, 75});
  const Tensor expected = NaiveProduct(x, w);
  const Tensor weight = As(w, kF32);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_TRUE(
        Equals(Layer(As(x, kF32), Transposed(weight), nullptr), expected))
        << Kernel();
  }
}

TEST_P(PackedProductTest, OneDnnRunsLayersOfEveryNarrowDtypeWithTheirSteps) {
  const ScopedPreference dnnl(Provider::kOneDnn);
  const Tensor a = Random({2, 50, 64});
  const Tensor b = Random({64, 96});
  const Tensor sums = NaiveProduct(a.View(Layout::RowMajor({100, 64})), b);
  for (const auto& [left, right, result] : {Dtypes{kF32, kF32, kF32},
                                            {kBf16, kBf16, kBf16},
                                            {kF16, kF16, kF16},
                                            {kF32, kI8, kF32},
                                            {kI8, kI8, kI32}}) {
    const Tensor x = As(a, left);
    const Tensor w = As(b, right);
    ASSERT_TRUE(LooksLikeALayer(x.type(), w.type(), result));
    explanation_.clear();
    Deferred y = DeferMatmul(context_, x, w, result).value();
    const Tensor actual = y.evaluate(context_, y.result + 1).value();
    EXPECT_THAT(Kernel(), HasSubstr(OneDnn()));
    EXPECT_THAT(Kernel(), testing::ContainsRegex("epilogue: .*add"));
    EXPECT_TRUE(Equals(actual.View(sums.layout()),
                       Evaluated(Expression(As(sums, result)) + 1)));
  }
}

TEST_P(PackedProductTest, NanPassesThroughAnActivationInItsOwnRowOnly) {
  for (const auto& [dtype, inner] :
       {std::pair{kF32, 65}, {kBf16, 65}, {kBf16, 66}}) {
    const Tensor x = As(Random({100, inner}), kF32);
    x.mutable_data<float>()[3 * inner] =
        std::numeric_limits<float>::quiet_NaN();
    const Tensor w = As(Random({99, inner}), dtype);
    Deferred y = Linear(context_, As(x, dtype), w, nullptr, dtype).value();
    const Tensor z = y.evaluate(context_, Call("relu", {y.result})).value();
    for (int64_t i = 0; i < z.count(); i += 7) {
      ASSERT_EQ(std::isnan(z.At(i).As<double>()), i / 99 == 3) << i;
    }
  }
}

// Two such products overflow 16 bits, and all of them f32's 24.
TEST_P(PackedProductTest, ProductsOfBytesAreExact) {
  const auto extreme = [&](ShapeView shape, Dtype dtype) {
    return dtype == kU8 ? Random(shape, 250, 255) : Random(shape, -128, -125);
  };
  for (const Dtype left : {kI8, kU8}) {
    for (const Dtype right : {kI8, kU8}) {
      const Tensor a = extreme({19, 2100}, left);
      const Tensor b = extreme({2100, 24}, right);
      const Tensor expected = NaiveProduct(a, b);
      const Tensor weight = As(b, right);
      for (const Provider provider : {Provider::kTensord, Provider::kOneDnn}) {
        const ScopedPreference preference(provider);
        EXPECT_TRUE(Equals(Packed(As(a, left), weight, kU32), expected))
            << Kernel();
      }
    }
  }
}

TEST_P(PackedProductTest, ARowHasTheSameBitsAmongAnyNumberOfRows) {
  const Tensor x = Evaluated(Expression(As(Random({250, 700}), kF32)) / 7);
  const Tensor w = Evaluated(Expression(As(Random({150, 700}), kF32)) / 3);
  const Tensor bias = Evaluated(Expression(As(Random({150}), kF32)) / 11);
  const Tensor all = Layer(x, w, &bias);
  for (const Provider provider : kProviders) {
    const ScopedPreference preference(provider);
    for (const int64_t count : {5, 17, 64, 131}) {
      const auto rows = [&](const Tensor& matrix) {
        return matrix.View(matrix.layout().Sliced(0, 100, count));
      };
      EXPECT_TRUE(Equals(Layer(rows(x), w, &bias), rows(all))) << Kernel();
    }
  }
}

TEST_P(PackedProductTest, TwelveLayersInOneTensorAreEachPackedOnce) {
  const Tensor x = Full(context_, kF32, {64, 64}, Scalar(1)).value();
  const auto expect_sums = [&](const Tensor& weights, int64_t sum) {
    for (int64_t i = 0; i < 12; ++i) {
      const Tensor weight = weights.View(weights.layout().Selected(0, i));
      EXPECT_EQ(Layer(x, weight, nullptr).At(0).As<int64_t>(), sum) << i;
    }
  };
  for (const Provider provider : kProviders) {
    const ScopedPreference preference(provider);
    const Tensor weights = Full(context_, kI8, {12, 64, 64}, Scalar(1)).value();
    expect_sums(weights, 64);
    // A write that the buffer is not told of shows whether it is read again.
    std::fill_n(weights.buffer()->as<int8_t>(), weights.count(), 2);
    expect_sums(weights, 64);
    std::fill_n(weights.mutable_data<int8_t>(), weights.count(), 3);
    expect_sums(weights, 3 * 64);
  }
}

TEST_P(PackedProductTest, AMatrixIsKeptFromItsSecondUseWithTheSameBits) {
  // It takes several slabs.
  const Tensor x = Evaluated(Expression(As(Random({7, 4100}), kF32)) / 7);
  const Tensor weight = Evaluated(Expression(As(Random({4100, 1}), kF32)) / 3 +
                                  As(Random({600}), kF32));
  const Tensor first = Multiply(x, weight, kF32);
  EXPECT_THAT(Kernel(), Not(HasSubstr("kept")));
  const int64_t unpacked = context_.budget().used();
  EXPECT_TRUE(Equals(Multiply(x, weight, kF32), first));
  EXPECT_THAT(Kernel(), HasSubstr("kept"));
  EXPECT_GE(context_.budget().used(), unpacked + weight.bytes());
  weight.mutable_data<float>()[0] = 1;
  EXPECT_LE(context_.budget().used(), unpacked);
}

TEST_P(PackedProductTest, AProductWithNoRoomToPackIsStillMade) {
  const Tensor x = Full(context_, kF32, {7, 2000}, Scalar(1)).value();
  const Tensor w = Full(context_, kF32, {2000, 2000}, Scalar(1)).value();
  const Context frugal(allocator_, std::make_shared<Budget>("limit", 4 << 20),
                       pool_);
  EXPECT_EQ(Matmul(frugal, x, w, kF32)->At(13999).As<int64_t>(), 2000);
}

TEST_P(PackedProductTest, ALargeProductStopsAtItsDeadline) {
  const Tensor one = Tensor::Of(context_, kF32, Scalar(1)).value();
  const Cancellation deadline(absl::Now() + absl::Milliseconds(20));
  const Context hurried(allocator_, context_.shared_budget(), pool_, &deadline);
  const Tensor a = one.View(one.layout().BroadcastTo({1 << 13, 1 << 15}));
  const Tensor b = one.View(one.layout().BroadcastTo({1 << 15, 1 << 12}));
  EXPECT_EQ(ReasonOf(Matmul(hurried, a, b, kF32).status()),
            "DEADLINE_EXCEEDED");
}

INSTANTIATE_TEST_SUITE_P(Threads, PackedProductTest, testing::Values(1, 3));

}  // namespace
}  // namespace tensord::kernels
