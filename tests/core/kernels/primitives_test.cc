#include <cstdint>
#include <memory>
#include <vector>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/primitives/primitive.h"
#include "core/kernels/primitives/reordered.h"
#include "core/kernels/primitives/underflow.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using enum Dtype;
using testing::ElementsAre;

class PrimitivesTest : public ThreadedTest {
 protected:
  // Squares `count` elements that lie `gap` apart.
  std::shared_ptr<const Primitive> Square(int64_t count, Dtype dtype = kF32,
                                          int64_t gap = 1) {
    const auto plan = [&](const dnnl::engine& engine,
                          dnnl::primitive_attr& attributes) {
      ++plans_;
      const dnnl::memory::desc x = Strided(dtype, {count}, {gap});
      return dnnl::eltwise_forward::primitive_desc(
          engine, dnnl::prop_kind::forward_inference,
          dnnl::algorithm::eltwise_square, x, x, attributes);
    };
    return Primitive::Find("test",
                           {GetParam(), count, static_cast<int>(dtype), gap},
                           GetParam(), plan)
        .value();
  }

  int plans_ = 0;
};

TEST_P(PrimitivesTest, APrimitiveRunsOnTheContextsThreads) {
  const Tensor x = Full(context_, kF32, {2400}, Scalar(3)).value();
  const Tensor y = Tensor::Allocate(context_, kF32, {2400}).value();
  ASSERT_TRUE(Square(2400)
                  ->Run(context_, {{DNNL_ARG_SRC, x.data()},
                                   {DNNL_ARG_DST, y.mutable_data()}})
                  .ok());
  EXPECT_EQ(ElementsOf<float>(y), std::vector<float>(2400, 9));
}

TEST_P(PrimitivesTest, ThereIsNoneWhereOneDnnHasOnlyReferenceCodeOrNothing) {
  EXPECT_EQ(Square(5, kF32, /*gap=*/2), nullptr);
  EXPECT_EQ(Square(5, kF64), nullptr);
}

TEST_P(PrimitivesTest, OnlyThoseThatWereUsedLatelyAreKept) {
  const std::weak_ptr<const Primitive> idle = Square(1000);
  const std::weak_ptr<const Primitive> busy = Square(1001);
  for (int64_t count = 1002; count < 1900; ++count) {
    Square(count);
    Square(1001);
  }
  EXPECT_EQ(plans_, 900);
  EXPECT_TRUE(idle.expired());
  EXPECT_FALSE(busy.expired());
}

TEST_P(PrimitivesTest, AWeightIsReorderedOnceForEachLayout) {
  const Tensor stored = TensorOf<int16_t>({1, 2, 3, 4, 5, 6}, {2, 3});
  const Tensor weight = stored.View(stored.layout().Sliced(1, 2, 3, -1));
  const auto reordered = [&](ShapeView strides) {
    return Reordered(context_, weight, kF32, Strided(kF32, {2, 3}, strides))
        .value();
  };
  const std::shared_ptr<const Buffer> columns = reordered({1, 2});
  EXPECT_THAT(absl::MakeSpan(columns->as<float>(), 6),
              ElementsAre(3, 6, 2, 5, 1, 4));
  EXPECT_THAT(absl::MakeSpan(reordered({3, 1})->as<float>(), 6),
              ElementsAre(3, 2, 1, 6, 5, 4));
  EXPECT_EQ(reordered({1, 2}), columns);
}

TEST_P(PrimitivesTest, Bf16MayUnderflowOnlyIfALastBitCanBeSubnormal) {
  const auto may_underflow = [&](float x, float w) {
    const auto among_others = [&](float least) {
      std::vector<float> elements(40000, 1);
      elements[0] = 0;
      elements.back() = least;
      return Transposed(
          AsDtype(context_, TensorOf(elements, {200, 200}), kBf16).value());
    };
    return MayUnderflow(context_, among_others(x), among_others(w)).value();
  };
  EXPECT_FALSE(may_underflow(-0.0F, 1));
  EXPECT_FALSE(may_underflow(0x1p-90F, -0x1p-22F));
  EXPECT_TRUE(may_underflow(0x1p-90F, -0x1p-23F));
  EXPECT_TRUE(may_underflow(1, 0x1p-130F));
}

INSTANTIATE_TEST_SUITE_P(, PrimitivesTest, testing::Values(1, 3));

}  // namespace
}  // namespace tensord::kernels
