// Reductions and scans in every layout, and at each size that has loops of its
// own.

#include "core/kernels/reduce/reduce.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "core/kernels/copy/memory_order.h"
#include "core/kernels/reduce/scan.h"
#include "tests/core/kernels/each_target.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Each is [outer, along, inner]: short and long rows, then small planes, narrow
// columns and wide ones.
std::vector<Shape> Planes() {
  return {{5, 1, 1},    {700, 3, 1},   {130, 16, 1}, {70, 17, 1},
          {23, 100, 1}, {3, 1023, 1},  {3, 4099, 1}, {1, 70001, 1},
          {90, 7, 3},   {9, 12, 16},   {2, 3, 300},  {1, 20001, 3},
          {2, 300, 17}, {1, 270, 257}, {1, 7, 4133}};
}

class ReduceTest : public ThreadedTest {
 protected:
  template <typename Draw>
  auto Drawn(ShapeView shape, Draw draw) {
    std::vector<decltype(draw())> elements(CountOf(shape));
    std::ranges::generate(elements, draw);
    return elements;
  }

  // Sums of these round, so their order shows.
  std::vector<float> Fractions(ShapeView shape) {
    return Drawn(shape, [&] {
      return std::uniform_real_distribution<float>(-1, 1)(random_);
    });
  }

  // summarise(line) for each line of [outer, along, inner] along its middle.
  template <typename T, typename Summarise>
  static auto MapLines(const std::vector<T>& x, ShapeView shape,
                       Summarise summarise) {
    std::vector<decltype(summarise(x))> results;
    std::vector<T> line(shape[1]);
    for (int64_t plane = 0; plane < shape[0]; ++plane) {
      for (int64_t column = 0; column < shape[2]; ++column) {
        for (int64_t row = 0; row < shape[1]; ++row)
          line[row] = x[(plane * shape[1] + row) * shape[2] + column];
        results.push_back(summarise(line));
      }
    }
    return results;
  }

  // The elements of `x`, dense in each order of its axes, then flipped, then
  // with gaps.
  std::vector<Tensor> InEveryLayout(const Tensor& x) const {
    std::vector<Tensor> layouts;
    Axes order = AllAxes(x.rank());
    while (std::ranges::next_permutation(order).found)
      layouts.push_back(InOrder(context_, x, order).value());
    const int last = x.rank() - 1;
    const int64_t length = x.shape()[last];
    Shape wider = x.shape();
    wider[last] *= 2;
    for (const int64_t step : {-1, 2}) {
      const Tensor room = Tensor::Allocate(context_, x.dtype(), wider).value();
      layouts.push_back(room.View(
          room.layout().Sliced(last, step < 0 ? length : 0, length, step)));
      EXPECT_TRUE(Copy(context_, x, layouts.back()).ok());
    }
    return layouts;
  }

  std::vector<std::byte> BytesOf(const absl::StatusOr<Tensor>& result) const {
    const Tensor dense = Contiguous(context_, result.value()).value();
    return {dense.data(), dense.data() + dense.bytes()};
  }

  std::seed_seq seed_ = {11};
  std::mt19937 random_{seed_};
};

INSTANTIATE_TEST_SUITE_P(Threads, ReduceTest, testing::Values(3));

template <typename T>
T SumInPairs(absl::Span<const T> terms) {
  if (terms.size() == 1) return terms[0];
  const size_t half = std::bit_ceil(terms.size()) / 2;
  return SumInPairs(terms.first(half)) + SumInPairs(terms.subspan(half));
}

TEST_P(ReduceTest, SumsAddNeighboursInPairsOnEveryInstructionSet) {
  for (const Shape& shape : Planes()) {
    const auto check = [&]<typename T>(const std::vector<T>& x) {
      const std::vector<T> sums = MapLines(
          x, shape,
          [](const std::vector<T>& line) { return SumInPairs<T>(line); });
      const Tensor tensor = TensorOf(x, shape);
      OnEachTarget([&] {
        for (const Expression& input :
             {Expression(tensor),
              Call("negative", {Call("negative", {tensor})})}) {
          EXPECT_TRUE(
              ElementsOf<T>(Reduce(context_, Fold::kSum, input, {1}).value()) ==
              sums)
              << absl::StrCat(tensor.type());
        }
      });
    };
    const std::vector<float> x = Fractions(shape);
    check(x);
    check(Drawn(shape,
                [&] { return Complex128(random_() / 7.0, random_() / 3.0); }));
  }
}

TEST_P(ReduceTest, SumsOfSquaresAndOfHalvesAreThoseOfTheirStoredTerms) {
  for (const Shape& shape : {Shape{70, 48}, {9, 99}, {3, 1041}, {2, 40001}}) {
    const Tensor x = TensorOf(Fractions(shape), shape);
    for (const Dtype dtype :
         {Dtype::kF16, Dtype::kBf16, Dtype::kF32, Dtype::kF64}) {
      const Tensor stored = Evaluate(context_, Cast(x, dtype)).value();
      OnEachTarget([&] {
        const Expression terms = IsHalf(dtype) ? Cast(stored, Dtype::kF32)
                                               : Call("square", {stored});
        EXPECT_EQ(BytesOf(Reduce(context_, Fold::kSum, terms, {1})),
                  BytesOf(Reduce(context_, Fold::kSum,
                                 Evaluate(context_, terms).value(), {1})))
            << absl::StrCat(stored.type());
      });
    }
  }
}

TEST_P(ReduceTest, ExtremesAndTheirFirstPositionsAreFoundAmongTiesAndNans) {
  for (const Shape& shape : Planes()) {
    const auto check = [&]<typename T>(const std::vector<T>& x) {
      const auto first_least = [](const std::vector<T>& line) -> int64_t {
        return std::ranges::min_element(
                   line,
                   [](T a, T b) {
                     return a < b || (std::isnan(a) && !std::isnan(b));
                   }) -
               line.begin();
      };
      const Tensor tensor = TensorOf(x, shape);
      const std::vector<int64_t> positions = MapLines(x, shape, first_least);
      const Tensor least =
          TensorOf(MapLines(x, shape, [&](const std::vector<T>& line) {
            return line[first_least(line)];
          }));
      OnEachTarget([&] {
        SCOPED_TRACE(absl::StrCat(tensor.type()));
        EXPECT_TRUE(ElementsOf<int64_t>(
                        ArgReduce(context_, Fold::kMin, tensor, {1}).value()) ==
                    positions);
        EXPECT_TRUE(BytesOf(Reduce(context_, Fold::kMin, tensor, {1})) ==
                    BytesOf(least));
      });
    };
    // A line's extreme is seldom early, and often not alone.
    const auto rare = [&] { return random_() % shape[1] == 0; };
    check(Drawn(shape, [&] { return static_cast<int8_t>(rare() ? -9 : 5); }));
    check(Drawn(shape, [&] {
      return rare() ? kNan : static_cast<float>(random_() % shape[1]);
    }));
  }
}

TEST_P(ReduceTest, SumsOfShortIntegersPassTheirRange) {
  for (const Shape& shape : {Shape{9, 127, 1},
                             {3, 300, 1},
                             {1, 140001, 1},
                             {1, 70001, 3},
                             {1, 515, 260}}) {
    for (const auto& [dtype, number] : {std::pair(Dtype::kBool, 1),
                                        {Dtype::kU8, 255},
                                        {Dtype::kI8, -128},
                                        {Dtype::kU16, 65535},
                                        {Dtype::kI16, -32768}}) {
      const Tensor x = Full(context_, dtype, shape, Scalar(number)).value();
      EXPECT_EQ(
          ElementsOf<int64_t>(
              Reduce(context_, Fold::kSum, Cast(x, Dtype::kI64), {1}).value()),
          std::vector<int64_t>(shape[0] * shape[2], number * shape[1]))
          << absl::StrCat(x.type());
    }
  }
}

TEST_P(ReduceTest, RunningSumsRoundEachTotalOnce) {
  for (const Shape& shape : Planes()) {
    const std::vector<float> x = Fractions(shape);
    std::vector<double> totals(x.begin(), x.end());
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      if (i / shape[2] % shape[1] > 0) totals[i] += totals[i - shape[2]];
    }
    const std::vector<float> expected(totals.begin(), totals.end());
    const Tensor tensor = TensorOf(x, shape);
    OnEachTarget([&] {
      for (const bool initial : {false, true}) {
        const Tensor sums =
            Scan(context_, Fold::kSum, tensor, 1, initial).value();
        EXPECT_TRUE(ElementsOf<float>(sums.View(sums.layout().Sliced(
                        1, initial ? 1 : 0, shape[1]))) == expected)
            << ShapeText(shape);
      }
    });
  }
}

TEST_P(ReduceTest, RunningExtremesKeepANan) {
  const Tensor x = TensorOf<float>({2, 1, 3, kNan, 9});
  EXPECT_EQ(BytesOf(Scan(context_, Fold::kMax, x, 0, true)),
            BytesOf(TensorOf<float>({-kInfinity, 2, 2, 3, kNan, kNan})));
  const Tensor y = TensorOf<int8_t>({2, -1, -3, 4, 0, -5}, {3, 2});
  EXPECT_EQ(ElementsOf<int8_t>(Scan(context_, Fold::kMin, y, 0, false).value()),
            (std::vector<int8_t>{2, -1, -3, -1, -3, -5}));
}

TEST_P(ReduceTest, NoLayoutChangesABit) {
  for (const Shape& shape : {Shape{37, 5, 70}, {7, 9, 30}, {2, 1100, 3}}) {
    std::vector<float> elements = Fractions(shape);
    const Tensor plain = TensorOf(elements, shape);
    // Which zero or NaN a fold keeps could depend on the order too.
    for (float& element : elements) element = element > 0.9F ? -1 : 0 * element;
    for (const float special : {kNan, -kNan, kInfinity, -kInfinity})
      elements[random_() % elements.size()] = special;
    for (const Tensor& x : {plain, TensorOf(elements, shape)}) {
      const auto results = [&](const Expression& input) {
        std::vector<std::vector<std::byte>> all;
        for (const Axes& axes : std::vector<Axes>{
                 {0}, {1}, {2}, {0, 1}, {2, 0}, {1, 2}, {0, 1, 2}}) {
          for (const Fold fold : {Fold::kSum, Fold::kProduct, Fold::kMax})
            all.push_back(BytesOf(Reduce(context_, fold, input, axes)));
          all.push_back(BytesOf(ArgReduce(context_, Fold::kMax, input, axes)));
        }
        return all;
      };
      const auto expected = results(x);
      for (const Tensor& other : InEveryLayout(x)) {
        SCOPED_TRACE(
            absl::StrCat(x.type(), " by ", ShapeText(other.strides())));
        EXPECT_TRUE(results(other) == expected);
        // The two operands disagree about the order.
        EXPECT_TRUE(results(Call("where", {Call("less", {x, 0}), x, other})) ==
                    expected);
      }
    }
    for (const Tensor& other : InEveryLayout(plain)) {
      for (const int axis : {0, 1, 2}) {
        EXPECT_TRUE(BytesOf(Scan(context_, Fold::kSum, other, axis, true)) ==
                    BytesOf(Scan(context_, Fold::kSum, plain, axis, true)));
      }
    }
  }
}

TEST_P(ReduceTest, ABorderThatIsCutOffIsNotCounted) {
  for (const Shape& shape : {Shape{70, 2501}, {5000, 35}}) {
    const Tensor x = TensorOf(Fractions(shape), shape);
    const Tensor inside = x.View(x.layout().Sliced(1, 1, shape[1] - 2));
    const Tensor copy = Clone(context_, inside).value();
    for (const int axis : {0, 1}) {
      EXPECT_TRUE(BytesOf(Reduce(context_, Fold::kSum, inside, {axis})) ==
                  BytesOf(Reduce(context_, Fold::kSum, copy, {axis})));
    }
  }
}

TEST_P(ReduceTest, BroadcastOperandsCountAsTheirCopiesDo) {
  for (const Shape& shape : {Shape{9, 2500}, {70, 300}, {900, 3}}) {
    for (const Shape& part : {Shape{shape[0], 1}, {1, shape[1]}}) {
      const Tensor small = TensorOf(Fractions(part), part);
      const Tensor view = small.View(small.layout().BroadcastTo(shape));
      const Tensor copy = Clone(context_, view).value();
      for (const int axis : {0, 1}) {
        EXPECT_TRUE(BytesOf(Reduce(context_, Fold::kSum, view, {axis})) ==
                    BytesOf(Reduce(context_, Fold::kSum, copy, {axis})));
        EXPECT_TRUE(BytesOf(Reduce(context_, Fold::kSum,
                                   Expression(view) * copy, {axis})) ==
                    BytesOf(Reduce(context_, Fold::kSum,
                                   Expression(copy) * copy, {axis})));
      }
    }
  }
}

}  // namespace
}  // namespace tensord::kernels
