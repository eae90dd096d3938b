#include "core/kernels/sort/partition.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "core/kernels/sort/item_rows.h"
#include "hwy/targets.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

// Too long to be partitioned in a cache.
constexpr int64_t kLong = 270'001;

// Each of `length` numbers is one of `values`.
template <typename T>
std::vector<T> DrawnFrom(const std::vector<T>& values, int64_t length) {
  std::mt19937_64 random(length);
  std::vector<T> numbers(length);
  for (T& number : numbers) number = values[random() % values.size()];
  return numbers;
}

template <typename T>
std::vector<T> Ascending(int64_t length) {
  std::vector<T> numbers(length);
  std::iota(numbers.begin(), numbers.end(), -length / 2);
  return numbers;
}

class PartitionTest : public ThreadedTest {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  template <typename T>
  void ExpectPartitions(const std::vector<T>& numbers,
                        const std::vector<int64_t>& kth) {
    using Bits = hwy::MakeUnsigned<T>;
    const Tensor x = TensorOf(numbers);
    // The answer of one thread, on the best target.
    hwy::SetSupportedTargetsForTest(0);
    ThreadPool pool(1);
    const Context alone(allocator_, context_.shared_budget(), pool);
    const auto indices =
        ElementsOf<int64_t>(ArgPartition(alone, x, 0, kth).value());

    std::vector<bool> seen(numbers.size());
    std::vector<Bits> bits;
    for (const int64_t index : indices) {
      seen.at(index) = true;
      bits.push_back(std::bit_cast<Bits>(numbers[index]));
    }
    EXPECT_EQ(std::ranges::count(seen, false), 0);
    const auto before = [](T a, T b) {
      return a < b || (std::isnan(b) && !std::isnan(a));
    };
    // Order is transitive, so the nearest of `kth` on either side suffice.
    for (int64_t i = 0, next = 0; i < std::ssize(indices); ++i) {
      const T here = numbers[indices[i]];
      ASSERT_FALSE(next > 0 && before(here, numbers[indices[kth[next - 1]]]))
          << i;
      if (next == std::ssize(kth)) continue;
      ASSERT_FALSE(before(numbers[indices[kth[next]]], here)) << i;
      next += i == kth[next];
    }

    for (const int64_t target : targets_) {
      SCOPED_TRACE(hwy::TargetName(target));
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_TRUE(ElementsOf<int64_t>(
                      ArgPartition(context_, x, 0, kth).value()) == indices);
      EXPECT_TRUE(ElementsOf<Bits>(Partition(context_, x, 0, kth).value()) ==
                  bits);
    }
  }

  // At a median, and at the ends and quartiles.
  template <typename T>
  void ExpectPartitions(const std::vector<T>& numbers) {
    const int64_t n = std::ssize(numbers);
    ExpectPartitions(numbers, {n / 2 - 1, n / 2});
    ExpectPartitions(numbers, {0, n / 4, n / 2, 3 * n / 4, n - 1});
  }

  const std::vector<int64_t> targets_ = hwy::SupportedAndGeneratedTargets();
};

INSTANTIATE_TEST_SUITE_P(Threads, PartitionTest, ThreadCounts());

TEST_P(PartitionTest, GivesOneOrderOnEveryTargetAndThreadCount) {
  for (const int64_t length : {int64_t{65}, int64_t{5003}, kLong}) {
    ExpectPartitions(DrawnFrom(Ascending<float>(length), length));
    ExpectPartitions(Ascending<int64_t>(length));
  }
}

TEST_P(PartitionTest, KeepsTheBitsOfZerosAndNans) {
  const auto signalling = std::bit_cast<double>(0xfff0000000000001);
  for (const int64_t length : {int64_t{301}, kLong}) {
    ExpectPartitions(DrawnFrom<double>({0.0, -0.0, std::nan("7"), -std::nan(""),
                                        signalling, HUGE_VAL, -HUGE_VAL, 1},
                                       length));
  }
}

TEST_P(PartitionTest, TakesManyTiesEvenOfTheHighestKey) {
  constexpr auto kHighest = std::numeric_limits<int32_t>::max();
  for (const int64_t length : {int64_t{301}, kLong}) {
    ExpectPartitions(
        DrawnFrom<int32_t>({0, 1, kHighest - 1, kHighest}, length));
    ExpectPartitions(DrawnFrom<uint64_t>({~uint64_t{0}}, length));
    ExpectPartitions(DrawnFrom<int8_t>({-1, 0}, length));
  }
}

TEST_P(PartitionTest, TakesAnyNumberOfPositions) {
  const auto numbers = DrawnFrom(Ascending<float>(kLong), kLong);
  for (const int count : {0, 60, 101}) {
    std::vector<int64_t> kth(count);
    for (int i = 0; i < count; ++i) kth[i] = i * kLong / count;
    ExpectPartitions(numbers, kth);
  }
}

TEST_P(PartitionTest, IsRightWhenTheSampleMisleads) {
  auto numbers = DrawnFrom(Ascending<float>(kLong), kLong);
  for (int i = 0; i < 8192; ++i) numbers[SampledPosition(i, kLong)] = 1e6 + i;
  ExpectPartitions(numbers, {kLong / 2});
}

TEST_P(PartitionTest, DealsALongBucketAgain) {
  constexpr int64_t kLength = 8'000'000;
  std::vector<int32_t> numbers = Ascending<int32_t>(kLength);
  std::ranges::reverse(numbers);
  const Tensor y =
      Partition(context_, TensorOf(numbers), 0, {kLength / 2}).value();
  const int32_t* const data = y.data<int32_t>();
  EXPECT_EQ(data[kLength / 2], 0);
  EXPECT_TRUE(std::is_partitioned(data, data + kLength,
                                  [](int32_t x) { return x < 0; }));
}

}  // namespace
}  // namespace tensord::kernels
