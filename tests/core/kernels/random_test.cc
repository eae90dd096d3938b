#include "core/kernels/random.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "core/kernels/as_dtype.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord {
namespace {

constexpr int64_t kCount = 50'001;

class RandomTest : public ThreadedTest {
 protected:
  std::vector<double> Draw(const Context& context, Distribution distribution,
                           Dtype dtype, uint64_t seed,
                           int64_t count = kCount) const {
    const Tensor drawn =
        Random(context, distribution, {dtype, {count}}, seed).value();
    return ElementsOf<double>(AsDtype(context, drawn, Dtype::kF64).value());
  }
};

INSTANTIATE_TEST_SUITE_P(Threads, RandomTest, ThreadCounts());

// The Kolmogorov-Smirnov statistic.
double LargestGap(std::vector<double> sample, double (*cumulative)(double)) {
  std::sort(sample.data(), sample.data() + sample.size());
  double gap = 0;
  for (int i = 0; i < sample.size(); ++i) {
    gap = std::max(gap,
                   std::abs(cumulative(sample[i]) - (i + 0.5) / sample.size()));
  }
  return gap;
}

TEST_P(RandomTest, MatchesPhiloxsPublishedAnswerForZeros) {
  const std::vector<double> expected = {(0x6627e8d5e169c58dU >> 11) * 0x1p-53,
                                        (0xbc57ac4c9b00dbd8U >> 11) * 0x1p-53};
  EXPECT_EQ(Draw(context_, Distribution::kUniform, Dtype::kF64, 0, 2),
            expected);
}

TEST_P(RandomTest, FollowsItsDistribution) {
  for (const Dtype dtype :
       {Dtype::kF16, Dtype::kBf16, Dtype::kF32, Dtype::kF64}) {
    // What one true sample in a million exceeds, plus the dtype's rounding.
    const double limit =
        2.7 / std::sqrt(kCount) + FloatLimitsOf(dtype).epsilon / 2;
    const auto uniform =
        Draw(context_, Distribution::kUniform, dtype, GetParam());
    EXPECT_LT(LargestGap(uniform, [](double x) { return x; }), limit);
    EXPECT_GE(std::ranges::min(uniform), 0);
    EXPECT_LT(std::ranges::max(uniform), 1);

    const auto normal =
        Draw(context_, Distribution::kNormal, dtype, GetParam());
    EXPECT_LT(LargestGap(normal,
                         [](double x) {
                           return std::erfc(-x / std::numbers::sqrt2) / 2;
                         }),
              limit);
    double neighbours = 0;
    for (int i = 1; i < kCount; ++i) neighbours += normal[i - 1] * normal[i];
    EXPECT_LT(std::abs(neighbours), 4 * std::sqrt(kCount));
  }
}

TEST_P(RandomTest, DependsOnlyOnTheSeedAndThePosition) {
  ThreadPool pool(3);
  const Context other(allocator_,
                      std::make_shared<Budget>("memory_limit", 1 << 30), pool);
  for (const auto distribution :
       {Distribution::kUniform, Distribution::kNormal}) {
    const std::vector<double> drawn =
        Draw(context_, distribution, Dtype::kF32, 7);
    std::vector<double> longer =
        Draw(other, distribution, Dtype::kF32, 7, 2 * kCount);
    longer.resize(kCount);
    EXPECT_EQ(drawn, longer);
    EXPECT_NE(drawn, Draw(context_, distribution, Dtype::kF32,
                          7 + (uint64_t{1} << 63)));
  }
}

}  // namespace
}  // namespace tensord
