// Copies, chains, reductions and scans at sizes that span blocks and threads.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/elementwise/function.h"
#include "core/kernels/reduce/reduce.h"
#include "core/kernels/reduce/scan.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

class EngineTest : public ThreadedTest {
 protected:
  template <typename T>
  Tensor Random(ShapeView shape, uint32_t below = 251) {
    std::vector<T> elements(CountOf(shape));
    for (T& element : elements) element = static_cast<T>(random_() % below);
    return TensorOf(elements, shape);
  }

  // The elements by index arithmetic alone.
  template <typename T>
  static std::vector<T> Walk(const Tensor& tensor) {
    std::vector<T> elements(tensor.count());
    const T* data = tensor.buffer()->as<T>();
    for (size_t i = 0; i < elements.size(); ++i)
      elements[i] = data[tensor.layout().PositionOf(i)];
    return elements;
  }

  template <typename T>
  void ExpectCopiesEveryPermutation(const Shape& shape) {
    const Tensor tensor = Random<T>(shape);
    Axes order = AllAxes(tensor.rank());
    do {
      const Tensor view = tensor.View(tensor.layout().Permuted(order));
      const std::vector<T> expected = Walk<T>(view);
      ASSERT_EQ(ElementsOf<T>(Clone(context_, view).value()), expected);
      const int64_t begin = random_() % view.count();
      std::vector<T> part(random_() % (view.count() - begin));
      CopyRange(view, begin, std::ssize(part), part.data());
      ASSERT_TRUE(
          std::equal(part.begin(), part.end(), expected.begin() + begin));
    } while (std::ranges::next_permutation(order).found);
  }

  std::seed_seq seed_ = {7};
  std::mt19937 random_{seed_};
};

TEST_P(EngineTest, CopiesEveryPermutationInEveryElementSize) {
  for (const Shape& shape : {Shape{3, 131, 150}, Shape{2, 17, 3, 67}}) {
    ExpectCopiesEveryPermutation<uint8_t>(shape);
    ExpectCopiesEveryPermutation<uint16_t>(shape);
    ExpectCopiesEveryPermutation<float>(shape);
    ExpectCopiesEveryPermutation<double>(shape);
    ExpectCopiesEveryPermutation<Complex128>(shape);
  }
}

TEST_P(EngineTest, CopiesToEveryPlaceInAPage) {
  constexpr int64_t kLength = 5003;
  const Tensor x = Random<uint8_t>({4 * 4096});
  for (int64_t lead = 0; lead < 40; ++lead) {
    std::vector<uint8_t> expected = ElementsOf<uint8_t>(x);
    std::copy_n(expected.begin(), kLength, expected.begin() + 8192 + lead);
    ASSERT_TRUE(Copy(context_, x.View(x.layout().Sliced(0, 0, kLength)),
                     x.View(x.layout().Sliced(0, 8192 + lead, kLength)))
                    .ok());
    ASSERT_EQ(ElementsOf<uint8_t>(x), expected);
  }
}

TEST_P(EngineTest, OutputsTooLargeForTheCacheAreWhole) {
  const Tensor x = Random<double>({1801, 1799});
  const Tensor transposed = x.View(x.layout().Moved(0, 1));
  std::vector<double> expected = Walk<double>(transposed);
  ASSERT_TRUE(ElementsOf<double>(transposed) == expected);
  for (double& element : expected) element = element * 2 + 1;
  EXPECT_TRUE(ElementsOf<double>(
                  Evaluate(context_, Expression(transposed) * 2 + 1).value()) ==
              expected);
}

// Integers make every order of summation exact.
TEST_P(EngineTest, ReducesOverEverySetOfAxes) {
  for (const Shape& shape : {Shape{2, 70001, 1}, Shape{140, 3, 301},
                             Shape{1, 131, 4100}, Shape{44001, 1, 3}}) {
    const Tensor x = Random<int32_t>(shape, 5000);
    const std::vector<int32_t> elements = ElementsOf<int32_t>(x);
    for (unsigned set = 1; set < 8; ++set) {
      Axes axes;
      for (const int axis : {0, 1, 2}) {
        if (set >> axis & 1) axes.push_back(axis);
      }
      const Shape reduced = ReducedShape(shape, axes, /*keepdims=*/true);
      const Layout target = Layout::RowMajor(reduced).BroadcastTo(shape);
      std::vector<int32_t> sums(CountOf(reduced));
      std::vector<int32_t> best(sums.size(), -1);
      std::vector<int64_t> seen(sums.size());
      std::vector<int64_t> first_best(sums.size());
      for (size_t i = 0; i < elements.size(); ++i) {
        const int64_t at = target.PositionOf(i);
        sums[at] += elements[i];
        if (elements[i] > best[at]) first_best[at] = seen[at];
        best[at] = std::max(best[at], elements[i]);
        ++seen[at];
      }
      SCOPED_TRACE(absl::StrCat(x.type(), " over set ", set));
      EXPECT_TRUE(ElementsOf<int32_t>(
                      Reduce(context_, Fold::kSum, x, axes).value()) == sums);
      EXPECT_TRUE(ElementsOf<int32_t>(
                      Reduce(context_, Fold::kMax, x, axes).value()) == best);
      EXPECT_TRUE(ElementsOf<int64_t>(
                      ArgReduce(context_, Fold::kMax, x, axes).value()) ==
                  first_best);
    }
  }
}

TEST_P(EngineTest, AnyAndAllFindAFewElementsAnywhere) {
  for (const Shape& shape :
       {Shape{9, 70001}, Shape{70001, 9}, {300, 4100}, {500, 300}}) {
    for (const uint32_t rarity : {2, 60, 50'000}) {
      const Tensor x = Random<int32_t>(shape, rarity);
      const std::vector<int32_t> elements = ElementsOf<int32_t>(x);
      for (const int axis : {0, 1}) {
        std::vector<uint8_t> any(shape[1 - axis], 0);
        std::vector<uint8_t> all(any.size(), 1);
        for (size_t i = 0; i < elements.size(); ++i) {
          const int64_t at = axis == 0 ? i % shape[1] : i / shape[1];
          any[at] |= elements[i] == 0;
          all[at] &= elements[i] != 0;
        }
        const auto fold = [&](Fold how, FunctionName comparison) {
          return ElementsOf<uint8_t>(
              Reduce(context_, how, Call(comparison, {x, 0}), {axis}).value());
        };
        EXPECT_EQ(fold(Fold::kMax, "equal"), any);
        EXPECT_EQ(fold(Fold::kMin, "not_equal"), all);
      }
    }
  }
}

TEST(FunctionNameTest, EachNameThatCompilesHasAFunction) {
  for (const auto name : kProtocolFunctions)
    EXPECT_NE(FindFunction(name), nullptr) << name;
  for (const auto name : kInternalFunctions)
    EXPECT_NE(FindFunction(name), nullptr) << name;
}

TEST_P(EngineTest, ExtremesOfFilledNansHaveTheSameBitsFusedOrNot) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const int64_t length : {1, 3, 13, 100, 70001}) {
    // Zeros of both signs, NaNs, and in longer rows a few infinities.
    const Expression kinds = Random<double>({7, length}, 4 * length);
    const Expression signs = Expression(Random<double>({7, length}, 2)) - 0.5;
    const Expression numbers = Call(
        "where",
        {Call("less", {kinds, 2.0 * length}), 0.0 * signs,
         signs * kInfinity * kinds * Call("equal", {kinds, 2.0 * length})});
    for (const Dtype dtype : {Dtype::kF32, Dtype::kF64}) {
      const Tensor x = Evaluate(context_, Cast(numbers, dtype)).value();
      for (const double filling : {kInfinity, -kInfinity, 1.0}) {
        const Expression filled =
            Call("where", {Call("isnan", {x}), filling, x});
        for (const Fold fold : {Fold::kMin, Fold::kMax}) {
          const auto bits = [&](const Expression& input) {
            const Tensor extremes = Reduce(context_, fold, input, {1}).value();
            return ElementsOf<uint64_t>(
                Evaluate(context_, Cast(extremes, Dtype::kF64)).value());
          };
          EXPECT_EQ(bits(filled), bits(Evaluate(context_, filled).value()));
        }
      }
    }
  }
}

TEST_P(EngineTest, LongSumsKeepTheirDigits) {
  // Added one by one in f32, these would stall at 2^21.
  const Tensor tenth = Tensor::Of(context_, Dtype::kF32, Scalar(0.1)).value();
  for (const Shape& shape : {Shape{30'000'000, 1}, Shape{30'000'000, 2}}) {
    const Tensor sum =
        Reduce(context_, Fold::kSum,
               tenth.View(tenth.layout().BroadcastTo(shape)), {0})
            .value();
    EXPECT_NEAR(sum.At(0).As<double>(), 3e6, 10);
  }
}

TEST_P(EngineTest, ScansAlongEveryAxis) {
  for (const auto& [shape, axis] : {std::pair(Shape{5, 23, 2100}, 0),
                                    {{5, 23, 2100}, 1},
                                    {{5, 23, 2100}, 2},
                                    {{3, 40001}, 1},
                                    {{40001, 3}, 1},
                                    {{40001, 3}, 0}}) {
    const Tensor x = Random<int32_t>(shape);
    std::vector<int32_t> expected = ElementsOf<int32_t>(x);
    const int64_t stride = x.strides()[axis];
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      if (i / stride % x.shape()[axis] > 0) expected[i] += expected[i - stride];
    }
    EXPECT_TRUE(ElementsOf<int32_t>(
                    Scan(context_, Fold::kSum, x, axis, false).value()) ==
                expected);
  }
}

INSTANTIATE_TEST_SUITE_P(Threads, EngineTest, testing::Values(1, 3));

}  // namespace
}  // namespace tensord::kernels
