// The kernels of neural networks at sizes that take several tasks and blocks.
// Elements are small integers, so that any order of summing is exact.

#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/nn/attention.h"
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

class NeuralNetworkTest : public ThreadedTest {
 protected:
  NeuralNetworkTest() { context_.ExplainInto(&explanation_); }

  Tensor Drawn(ShapeView shape) {
    Floats elements(CountOf(shape));
    for (float& element : elements) element = static_cast<int>(dice_() % 7) - 3;
    return TensorOf(elements, shape);
  }

  Floats Finished(absl::StatusOr<Deferred> deferred) {
    return ElementsOf<float>(
        std::move(deferred).value().Finish(context_).value());
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run is the same.
  std::mt19937 dice_{1};
  std::vector<std::string> explanation_;
};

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
