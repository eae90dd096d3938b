// The kernels of neural networks at sizes that take several tasks and blocks.
// Elements are small integers, so that any order of summing is exact.

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/nn/attention.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using Floats = std::vector<float>;

class NeuralNetworkTest : public ThreadedTest {
 protected:
  Tensor Drawn(ShapeView shape) {
    Floats elements(CountOf(shape));
    for (float& element : elements) element = static_cast<int>(dice_() % 7) - 3;
    return TensorOf(elements, shape);
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run is the same.
  std::mt19937 dice_{1};
};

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
