#include "core/kernels/reduce/bin_count.h"

#include <cstdint>
#include <random>
#include <vector>

#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using BinCountTest = ThreadedTest;

INSTANTIATE_TEST_SUITE_P(Threads, BinCountTest, ThreadCounts());

constexpr int kCount = 600'011;

TEST_P(BinCountTest, TotalsALongVectorInFewBinsOrMany) {
  for (const int length : {3, 5000, 200'000}) {
    std::mt19937 random(length);
    std::vector<int32_t> bins(kCount);
    std::vector<float> weights(kCount);
    std::vector<int64_t> counts(length + 2);
    std::vector<double> sums(length + 2);
    for (int i = 0; i < kCount; ++i) {
      bins[i] = random() % length;
      weights[i] = random() % (1 << 24);  // Their sums are exact only in f64.
      ++counts[bins[i]];
      sums[bins[i]] += weights[i];
    }
    const Tensor x = TensorOf(bins);
    EXPECT_EQ(ElementsOf<int64_t>(BinCount(context_, x, length + 2).value()),
              counts);
    EXPECT_EQ(ElementsOf<double>(
                  BinSum(context_, x, TensorOf(weights), length + 2).value()),
              sums);
  }
}

TEST_P(BinCountTest, RoundsAlikeOnAnyNumberOfThreads) {
  std::vector<uint8_t> bins(kCount);
  std::vector<double> weights(kCount);
  for (int i = 0; i < kCount; ++i) {
    bins[i] = i % 7;
    weights[i] = 1.0 / (i + 1);
  }
  ThreadPool pool(3);
  const Context other(allocator_, context_.shared_budget(), pool);
  const auto sums = [&](const Context& context) {
    return ElementsOf<double>(
        BinSum(context, TensorOf(bins), TensorOf(weights), 0).value());
  };
  EXPECT_EQ(sums(context_), sums(other));
}

}  // namespace
}  // namespace tensord::kernels
