#include "core/kernels/elementwise/random.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "core/kernels/elementwise/as_dtype.h"
#include "tests/core/kernels/each_target.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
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

  std::vector<int64_t> Integers(const Context& context, int64_t low,
                                int64_t high, Dtype dtype = Dtype::kI64,
                                int64_t count = kCount) const {
    const Tensor drawn =
        RandomIntegers(context, low, high, {dtype, {count}}, 0).value();
    return ElementsOf<int64_t>(AsDtype(context, drawn, Dtype::kI64).value());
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

TEST_P(RandomTest, NormalNumbersAreBoxMullersWithEveryInstructionSet) {
  for (const Dtype dtype : {Dtype::kF32, Dtype::kF64}) {
    const auto u = Draw(context_, Distribution::kUniform, dtype, 3, 1000);
    const auto normal = Draw(context_, Distribution::kNormal, dtype, 3, 1000);
    for (size_t i = 0; i < u.size(); i += 2) {
      const double radius = std::sqrt(-2 * std::log(1 - u[i]));
      const double angle = 2 * std::numbers::pi * u[i + 1];
      const double error = 8 * radius * FloatLimitsOf(dtype).epsilon;
      ASSERT_NEAR(normal[i], radius * std::cos(angle), error);
      ASSERT_NEAR(normal[i + 1], radius * std::sin(angle), error);
    }
    OnEachTarget([&] {
      EXPECT_EQ(Draw(context_, Distribution::kNormal, dtype, 3, 1000), normal);
    });
  }
}

TEST_P(RandomTest, IntegersScalePhiloxsPublishedAnswer) {
  EXPECT_EQ(Integers(context_, 0, 256, Dtype::kU8, 4),
            (std::vector<int64_t>{0x66, 0xe1, 0xbc, 0x9b}));
  EXPECT_EQ(Integers(context_, 1, 1 + (int64_t{1} << 32), Dtype::kI64, 2),
            (std::vector<int64_t>{0x6627e8d6, 0xbc57ac4d}));
}

TEST_P(RandomTest, IntegersAreUniformOverAnyRange) {
  constexpr auto kLowest = std::numeric_limits<int64_t>::min();
  constexpr auto kHighest = std::numeric_limits<int64_t>::max();
  // Without rejection, the range of 3 * 2^62 would favour its first third, or
  // every third integer, two to one.
  const std::pair<int64_t, int64_t> ranges[] = {{-4, 5},
                                                {0, 3 << 22},
                                                {-(3LL << 40), 0},
                                                {kLowest, 1LL << 62},
                                                {kLowest, kHighest}};
  for (const auto& [low, high] : ranges) {
    const uint64_t third = (static_cast<uint64_t>(high) - low) / 3;
    std::array<int, 9> counts = {};
    for (const int64_t integer : Integers(context_, low, high)) {
      ASSERT_TRUE(low <= integer && integer < high) << integer;
      const uint64_t offset = static_cast<uint64_t>(integer) - low;
      ++counts[offset / third * 3 + offset % 3];
    }
    for (const int count : counts)
      EXPECT_NEAR(count, kCount / 9.0, 5 * std::sqrt(kCount / 9.0)) << high;
  }
}

TEST_P(RandomTest, IntegersDependOnNeitherCountNorDtypeNorTarget) {
  ThreadPool pool(3);
  const Context other(allocator_, context_.shared_budget(), pool);
  EXPECT_EQ(Integers(context_, -100, 100),
            Integers(other, -100, 100, Dtype::kI8));
  // A quarter of the attempts are rejected.
  constexpr int64_t kHigh = (int64_t{1} << 62) + 1;
  std::vector<int64_t> longer =
      Integers(other, 0, kHigh, Dtype::kU64, 2 * kCount);
  longer.resize(kCount);
  OnEachTarget([&] { EXPECT_EQ(Integers(context_, 0, kHigh), longer); });
}

}  // namespace
}  // namespace tensord::kernels
