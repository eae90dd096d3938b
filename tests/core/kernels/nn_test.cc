// The kernels of neural networks at sizes that take several tasks and blocks.
// Elements are small integers, so that any order of summing is exact.

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/nn/attention.h"
#include "core/kernels/nn/convolution.h"
#include "core/kernels/nn/linear.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using Floats = std::vector<float>;

// Of 3x3 windows with one pixel of padding.
ConvolutionShape ShapeOf(int64_t batch, int64_t inputs, int64_t outputs,
                         int64_t side, int64_t stride, int64_t groups = 1) {
  const Window window = {side, (side - 1) / stride + 1, 3, stride, 1};
  return {true, batch, inputs, outputs, groups, 2, {Window(), window, window}};
}

// Calls visit(input, weight, output) with the row-major positions of each term.
template <typename Visit>
void ForEachTerm(const ConvolutionShape& shape, Visit visit) {
  const Window& w = shape.windows[2];
  const int64_t inputs = shape.inputs / shape.groups;
  const int64_t count = CountOf(shape.output_shape());
  for (int64_t out = 0; out < count; ++out) {
    const int64_t plane = out / w.output / w.output;
    const int64_t filter = plane % shape.outputs;
    const int64_t first = plane / shape.outputs * shape.inputs +
                          filter / (shape.outputs / shape.groups) * inputs;
    for (int tap = 0; tap < 9; ++tap) {
      const int64_t y = out / w.output % w.output * w.stride + tap / 3 - 1;
      const int64_t x = out % w.output * w.stride + tap % 3 - 1;
      if (y < 0 || y >= w.input || x < 0 || x >= w.input) continue;
      for (int64_t c = 0; c < inputs; ++c) {
        visit(((first + c) * w.input + y) * w.input + x,
              (filter * inputs + c) * 9 + tap, out);
      }
    }
  }
}

class NeuralNetworkTest : public ThreadedTest {
 protected:
  NeuralNetworkTest() { context_.ExplainInto(&explanation_); }

  Tensor Drawn(ShapeView shape) {
    Floats elements(CountOf(shape));
    for (float& element : elements) element = static_cast<int>(dice_() % 7) - 3;
    return TensorOf(elements, shape);
  }

  Tensor WeightFor(const ConvolutionShape& shape) {
    return Drawn({shape.outputs, shape.inputs / shape.groups, 3, 3});
  }

  Floats Naive(const ConvolutionShape& shape, const Tensor& x,
               const Tensor& w) {
    Floats sums(CountOf(shape.output_shape()));
    ForEachTerm(shape,
                [y = sums.data(), x = x.data<float>(), w = w.data<float>()](
                    int64_t i, int64_t j, int64_t k) { y[k] += x[i] * w[j]; });
    return sums;
  }

  Floats Finished(absl::StatusOr<Deferred> deferred) {
    return ElementsOf<float>(
        std::move(deferred).value().Finish(context_).value());
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run is the same.
  std::mt19937 dice_{1};
  std::vector<std::string> explanation_;
};

TEST_P(NeuralNetworkTest, EachConvolutionKernelAppliesItsEpilogueOnce) {
  const std::pair<ConvolutionShape, std::string> cases[] = {
      {ShapeOf(3, 16, 24, 21, 1), "Winograd"},
      {ShapeOf(1, 24, 150, 7, 1), "Winograd"},
      {ShapeOf(2, 61, 70, 9, 2), "panels"},
      {ShapeOf(2, 6, 10, 31, 1, 2), "panels"},
      {ShapeOf(2, 19, 19, 33, 1, 19), "depthwise"}};
  for (const auto& [shape, kernel] : cases) {
    SCOPED_TRACE(ShapeText(shape.output_shape()));
    const Tensor x = Drawn(shape.input_shape());
    const Tensor w = WeightFor(shape);
    const Tensor bias = Drawn({shape.outputs});
    const Tensor residual = Drawn(shape.output_shape());
    Floats expected = Naive(shape, x, w);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const int64_t channel = i / shape.output_pixels() % shape.outputs;
      expected[i] =
          std::max(0.0F, 2 * (expected[i] + bias.data<float>()[channel]) +
                             residual.data<float>()[i]);
    }
    explanation_.clear();
    Deferred y = Convolve(context_, shape, x, w, &bias, Dtype::kF32).value();
    const Tensor result =
        y.evaluate(context_, Call("relu", {y.result * 2 + residual})).value();
    EXPECT_TRUE(ElementsOf<float>(result) == expected);
    EXPECT_EQ(result.strides()[1], 1);
    EXPECT_THAT(explanation_, Contains(HasSubstr(kernel)));
    EXPECT_THAT(explanation_, Contains("epilogue: multiply, add, relu"));
  }
}

TEST_P(NeuralNetworkTest, AnInfinityReachesOnlyItsWindowsAndStaysInfinite) {
  const ConvolutionShape shape = ShapeOf(2, 16, 16, 20, 1);
  const Tensor x = Drawn(shape.input_shape());
  x.mutable_data<float>()[x.count() - 50] =
      std::numeric_limits<float>::infinity();
  const Tensor w =
      Full(context_, Dtype::kF32, {16, 16, 3, 3}, Scalar(1)).value();
  Floats expected = Naive(shape, x, w);
  for (float& element : expected) element += 1;
  Deferred y = Convolve(context_, shape, x, w, nullptr, Dtype::kF32).value();
  EXPECT_TRUE(ElementsOf<float>(y.evaluate(context_, y.result + 1).value()) ==
              expected);
}

TEST_P(NeuralNetworkTest, BackwardProductsWorkInSeveralPieces) {
  const ConvolutionShape shape = ShapeOf(5, 8, 2, 61, 1, 2);
  const Tensor x = Drawn(shape.input_shape());
  const Tensor w = WeightFor(shape);
  const Tensor g = Drawn(shape.output_shape());
  Floats of_input(x.count());
  Floats of_weight(w.count());
  ForEachTerm(shape, [&, x = x.data<float>(), w = w.data<float>(),
                      g = g.data<float>()](int64_t i, int64_t j, int64_t k) {
    of_input[i] += g[k] * w[j];
    of_weight[j] += g[k] * x[i];
  });
  EXPECT_TRUE(ElementsOf<float>(
                  ConvolveBack(context_, shape, g, w, Dtype::kF32).value()) ==
              of_input);
  EXPECT_EQ(ElementsOf<float>(
                CorrelateWindows(context_, shape, x, g, Dtype::kF32).value()),
            of_weight);
}

TEST_P(NeuralNetworkTest, AWeightIsPackedOnceAndAgainAfterItChanges) {
  const Tensor x = Full(context_, Dtype::kF32, {6, 3}, Scalar(1)).value();
  const Tensor both = TensorOf(Floats{1, 2, 3, 4, 5, 6}, {2, 3});
  const auto row = [&](int64_t i) {
    const Tensor w = both.View(both.layout().Sliced(0, i, 1));
    return Finished(Linear(context_, x, w, nullptr, Dtype::kF32));
  };
  EXPECT_EQ(row(0), Floats(6, 6));
  EXPECT_EQ(row(1), Floats(6, 15));
  // A write that the buffer is not told of shows whether it is read again.
  both.buffer()->as<float>()[0] = 21;
  EXPECT_EQ(row(0), Floats(6, 6));
  both.mutable_data<float>()[0] = 11;
  EXPECT_EQ(row(0), Floats(6, 16));
}

TEST_P(NeuralNetworkTest, AMatmulTakesAnEpilogueOnlyIfStepsFollow) {
  const Tensor a = Drawn({2, 150, 40});
  const Tensor b = Drawn({40, 90});
  const Tensor bias = Drawn({90});
  ASSERT_TRUE(LooksLikeALayer(a.type(), b.type(), Dtype::kF32));
  Floats expected(300 * 90);
  for (int i = 0; i < std::ssize(expected); ++i) {
    for (int k = 0; k < 40; ++k) {
      expected[i] +=
          a.data<float>()[i / 90 * 40 + k] * b.data<float>()[k * 90 + i % 90];
    }
  }
  EXPECT_TRUE(Finished(DeferMatmul(context_, a, b)) == expected);
  EXPECT_THAT(explanation_, Not(Contains(HasSubstr("linear"))));

  for (int i = 0; i < std::ssize(expected); ++i)
    expected[i] += bias.data<float>()[i % 90];
  Deferred y = DeferMatmul(context_, a, b).value();
  EXPECT_TRUE(ElementsOf<float>(
                  y.evaluate(context_, y.result + bias).value()) == expected);
  EXPECT_THAT(explanation_, Contains("epilogue: add"));
}

TEST_P(NeuralNetworkTest, ElementwiseResultsKeepAnOrderThatOperandsShare) {
  const Tensor dense = Drawn({9, 50, 7});
  const Tensor x = dense.View(dense.layout().Permuted({0, 2, 1}));
  const Tensor scale = Drawn({7, 1});
  const Tensor kept = EvaluateInAnyOrder(context_, x * scale + x).value();
  EXPECT_EQ(kept.strides(), x.strides());
  EXPECT_EQ(ElementsOf<float>(kept),
            ElementsOf<float>(Evaluate(context_, x * scale + x).value()));
  EXPECT_TRUE(EvaluateInAnyOrder(context_, x + Drawn(x.shape()))->contiguous());
}

TEST_P(NeuralNetworkTest, AttentionAndItsGradientsNeverHoldAllScores) {
  constexpr int64_t kLength = 3000;  // The scores would take 36 MB.
  const Context small(
      allocator_, std::make_shared<Budget>("memory_limit", 24 << 20), pool_);
  // Every key scores the same, so each query gets the mean of those so far.
  const Tensor ones =
      Full(context_, Dtype::kF32, {kLength, 1}, Scalar(1)).value();
  const Tensor values = Drawn({kLength, 1});
  const Attention attention = {ones, ones, values, std::nullopt, 1, true};
  const Floats means = ElementsOf<float>(Attend(small, attention).value());
  const Floats shares = ElementsOf<float>(
      AttentionGradients(small, attention, ones, std::nullopt).value()[2]);
  double sum = 0;
  double share = 0;
  for (int64_t i = 0; i < kLength; ++i) {
    sum += values.data<float>()[i];
    share += 1.0 / (kLength - i);
    ASSERT_NEAR(means[i], sum / (i + 1), 1e-6) << i;
    ASSERT_NEAR(shares[kLength - 1 - i], share, 1e-4) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(, NeuralNetworkTest, ThreadCounts());

}  // namespace
}  // namespace tensord::kernels
