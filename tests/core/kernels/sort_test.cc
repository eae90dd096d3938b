#include "core/kernels/sort/sort.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <type_traits>
#include <vector>

#include "core/kernels/search/search.h"
#include "core/kernels/search/top_k.h"
#include "hwy/targets.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

constexpr Direction kDirections[] = {Direction::kAscending,
                                     Direction::kDescending};

// Numbers with many ties, and for floats both zeros and NaNs of both signs.
template <typename T>
std::vector<T> Scrambled(int64_t count) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kSpecial[] = {0.0, -0.0, kNan, -kNan, HUGE_VAL, -HUGE_VAL};
  std::mt19937_64 random(count);
  std::vector<T> numbers(count);
  for (T& number : numbers) {
    const int64_t whole = static_cast<int64_t>(random() % count) - count / 2;
    number = static_cast<T>(whole);
    if (std::is_floating_point_v<T> && random() % 5000 == 0) {
      number = static_cast<T>(kSpecial[random() % std::size(kSpecial)]);
    }
  }
  return numbers;
}

// The stable order of `length` numbers that lie `stride` apart.
template <typename T>
std::vector<int64_t> NaiveOrder(const T* line, int64_t length, int64_t stride,
                                Direction direction) {
  std::vector<int64_t> order(length);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(
      order.data(), order.data() + length, [=](int64_t i, int64_t j) {
        const T a = line[(direction == Direction::kAscending ? i : j) * stride];
        const T b = line[(direction == Direction::kAscending ? j : i) * stride];
        return a < b || (std::isnan(b) && !std::isnan(a));
      });
  return order;
}

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

class OrderTest : public ThreadedTest {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  template <typename T>
  void ExpectSorts(int64_t rows, int64_t length) {
    ExpectSorts(Scrambled<T>(rows * length), rows);
  }

  template <typename T>
  void ExpectSorts(const std::vector<T>& numbers, int64_t rows) {
    const int64_t length = std::ssize(numbers) / rows;
    const Tensor x = TensorOf(numbers, {rows, length});
    for (const Direction direction : kDirections) {
      std::vector<int64_t> indices;
      std::vector<BitsOf<T>> bits;
      for (int64_t row = 0; row < rows; ++row) {
        for (const int64_t i :
             NaiveOrder(&numbers[row * length], length, 1, direction)) {
          indices.push_back(i);
          bits.push_back(std::bit_cast<BitsOf<T>>(numbers[row * length + i]));
        }
      }
      for (const int64_t target : targets_) {
        SCOPED_TRACE(hwy::TargetName(target));
        hwy::SetSupportedTargetsForTest(target);
        EXPECT_EQ(
            ElementsOf<int64_t>(ArgSort(context_, x, 1, direction).value()),
            indices);
        EXPECT_EQ(
            ElementsOf<BitsOf<T>>(Sort(context_, x, 1, direction).value()),
            bits);
      }
    }
  }

  // Along the middle axis.
  template <typename T>
  void ExpectTopK(const std::vector<T>& numbers, int64_t outer, int64_t inner,
                  int64_t k) {
    const int64_t length = std::ssize(numbers) / outer / inner;
    const Tensor x = TensorOf(numbers, {outer, length, inner});
    for (const Direction direction : kDirections) {
      std::vector<int64_t> indices(outer * k * inner);
      std::vector<BitsOf<T>> bits(indices.size());
      for (int64_t line = 0; line < outer * inner; ++line) {
        const T* first = &numbers[line / inner * length * inner + line % inner];
        const std::vector<int64_t> order =
            NaiveOrder(first, length, inner, direction);
        for (int64_t i = 0; i < k; ++i) {
          const int64_t at = (line / inner * k + i) * inner + line % inner;
          indices[at] = order[i];
          bits[at] = std::bit_cast<BitsOf<T>>(first[order[i] * inner]);
        }
      }
      for (const int64_t target : targets_) {
        SCOPED_TRACE(hwy::TargetName(target));
        hwy::SetSupportedTargetsForTest(target);
        const Tensors best = TopK(context_, x, 1, k, direction).value();
        EXPECT_EQ(ElementsOf<BitsOf<T>>(best[0]), bits);
        EXPECT_EQ(ElementsOf<int64_t>(best[1]), indices);
        const Tensor turned = x.View(x.layout().Permuted({1, 2, 0}));
        const Tensor found = TopK(context_, turned, 0, k, direction).value()[1];
        EXPECT_EQ(
            ElementsOf<int64_t>(found.View(found.layout().Permuted({2, 0, 1}))),
            indices);
      }
    }
  }

  // For numbers among the `spread` from `least` on.
  template <typename T>
  void ExpectSets(T least, uint64_t spread) {
    std::mt19937_64 random(spread);
    std::vector<T> numbers(50'001);
    std::map<T, int64_t> occurrences;
    for (T& number : numbers) {
      number = static_cast<T>(least + random() % spread);
      ++occurrences[number];
    }
    std::vector<T> values;
    std::vector<int64_t> counts;
    for (const auto& [value, count] : occurrences) {
      values.push_back(value);
      counts.push_back(count);
    }
    // Some numbers lie below this set, some above, and some in its gaps.
    std::vector<T> set;
    for (int i = values.size() / 4; i < values.size() / 2; i += 2)
      set.push_back(values[i]);
    std::vector<int64_t> inverse;
    std::vector<uint8_t> absent;
    for (const T number : numbers) {
      inverse.push_back(std::ranges::lower_bound(values, number) -
                        values.begin());
      absent.push_back(!std::ranges::binary_search(set, number));
    }

    const Tensor x = TensorOf(numbers, {3, std::ssize(numbers) / 3});
    const Tensors unique =
        Unique(context_, x, {.inverse = true, .counts = true}).value();
    EXPECT_EQ(ElementsOf<T>(unique[0]), values);
    EXPECT_EQ(unique[1].shape(), x.shape());
    EXPECT_EQ(ElementsOf<int64_t>(unique[1]), inverse);
    EXPECT_EQ(ElementsOf<int64_t>(unique[2]), counts);
    EXPECT_EQ(ElementsOf<uint8_t>(
                  IsIn(context_, x, TensorOf(set), /*invert=*/true).value()),
              absent);
  }

  const std::vector<int64_t> targets_ = hwy::SupportedAndGeneratedTargets();
};

INSTANTIATE_TEST_SUITE_P(Threads, OrderTest, ThreadCounts());

TEST_P(OrderTest, SortsALongRowStably) {
  ExpectSorts<float>(1, 70'001);
  ExpectSorts<double>(1, 40'003);
  ExpectSorts<uint32_t>(1, 40'003);
}

TEST_P(OrderTest, SortsManyShortRows) {
  ExpectSorts<float>(5001, 3);
  ExpectSorts<float>(1001, 13);
  ExpectSorts<int64_t>(101, 301);
  for (const int length : {63, 100, 128}) ExpectSorts<float>(70, length);
  for (int length = 1; length <= 33; ++length) {
    ExpectSorts<float>(70, length);
    ExpectSorts<double>(67, length);
  }
}

// Clusters of `spread` neighbours, at both ends of the range and in between.
std::vector<int64_t> Clustered(int64_t count, int64_t clusters,
                               int64_t spread) {
  std::mt19937_64 random(count);
  const uint64_t gap = (~uint64_t{0} - spread) / (clusters - 1);
  std::vector<int64_t> numbers(count);
  for (int64_t& number : numbers) {
    number = (uint64_t{1} << 63) + random() % clusters * gap;
    number += static_cast<int64_t>(random() % spread);
  }
  return numbers;
}

TEST_P(OrderTest, SortsNumbersThatDifferOnlyInTheirLastBits) {
  ExpectSorts(Clustered(90'000, 20'000, 1 << 18), 1);
  ExpectSorts(Clustered(90'000, 3, 1 << 16), 2);
  for (const int64_t length : {2, 32, 33, 100})
    ExpectSorts(Clustered(400 * length, 2, 4), 400);
}

TEST_P(OrderTest, SortsALongRowOfNearNeighboursAndOutliers) {
  constexpr int64_t kLength = 1'100'000;
  constexpr int64_t kStep = 7919;  // It shares no factor with the length.
  std::vector<int64_t> numbers(kLength);
  std::vector<int64_t> order(kLength);
  for (int64_t i = 0; i < kLength; ++i) {
    order[i] = i * kStep % kLength;
    numbers[order[i]] = i;
  }
  numbers[order.front()] = std::numeric_limits<int64_t>::min();
  numbers[order.back()] = std::numeric_limits<int64_t>::max();
  EXPECT_TRUE(ElementsOf<int64_t>(
                  ArgSort(context_, TensorOf(numbers), 0, Direction::kAscending)
                      .value()) == order);
}

TEST_P(OrderTest, SortsALongRowOfEqualElements) {
  const Tensor x = Full(context_, Dtype::kC64, {50'000}, Scalar(3)).value();
  std::vector<int64_t> indices(x.count());
  std::iota(indices.begin(), indices.end(), 0);
  EXPECT_EQ(ElementsOf<int64_t>(
                ArgSort(context_, x, 0, Direction::kDescending).value()),
            indices);
  const std::vector<int16_t> equal(50'000, -7);
  EXPECT_EQ(
      ElementsOf<int16_t>(
          Sort(context_, TensorOf(equal), 0, Direction::kAscending).value()),
      equal);
}

TEST_P(OrderTest, FindsTheTopOfALongRow) {
  ExpectTopK(Scrambled<float>(140'001), 1, 1, 50);
  ExpectTopK(Scrambled<int64_t>(5000), 1, 1, 1);
  ExpectTopK(Scrambled<int32_t>(40'000), 1, 1, 3000);
}

TEST_P(OrderTest, FindsTheTopOfColumns) {
  ExpectTopK(Scrambled<float>(20'001 * 7), 1, 7, 10);
  ExpectTopK(Scrambled<double>(2 * 130 * 1030), 2, 1030, 2);
}

TEST_P(OrderTest, FindsTheTopOfShortRows) {
  ExpectTopK(Scrambled<float>(300 * 200), 300, 1, 3);
  ExpectTopK(Scrambled<int32_t>(500 * 20), 500, 1, 5);
}

TEST_P(OrderTest, TopKBreaksTiesByTheLowestIndex) {
  std::vector<float> steps(140'000);
  for (int i = 0; i < steps.size(); ++i) steps[i] = std::floor(i / 7.0F);
  ExpectTopK(steps, 1, 1, 10);
  ExpectTopK(std::vector<float>(2000, NAN), 1, 1, 10);
}

TEST_P(OrderTest, UniqueAndSearchesAgreeWithTheStandardLibrary) {
  const std::vector<int32_t> numbers = Scrambled<int32_t>(70'000);
  std::vector<int32_t> values = numbers;
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  std::vector<int64_t> first(values.size());
  std::vector<int64_t> inverse(numbers.size());
  std::vector<int64_t> counts(values.size());
  for (int64_t i = std::ssize(numbers) - 1; i >= 0; --i) {
    inverse[i] = std::lower_bound(values.begin(), values.end(), numbers[i]) -
                 values.begin();
    first[inverse[i]] = i;
    ++counts[inverse[i]];
  }
  const Tensor x = TensorOf(numbers);
  const Tensors unique = Unique(context_, x, {true, true, true}).value();
  EXPECT_EQ(ElementsOf<int32_t>(unique[0]), values);
  EXPECT_EQ(ElementsOf<int64_t>(unique[1]), first);
  EXPECT_EQ(ElementsOf<int64_t>(unique[2]), inverse);
  EXPECT_EQ(ElementsOf<int64_t>(unique[3]), counts);
  EXPECT_EQ(ElementsOf<int64_t>(
                SearchSorted(context_, unique[0], x, Side::kLeft).value()),
            inverse);
}

TEST_P(OrderTest, SetsOfCloseIntegersAgreeWithTheStandardLibrary) {
  ExpectSets<int8_t>(-128, 256);
  ExpectSets<uint8_t>(0, 200);
  ExpectSets<int16_t>(32'000, 768);
  ExpectSets<int32_t>(-20'000, 40'000);
  ExpectSets<int64_t>(std::numeric_limits<int64_t>::min(), 50);
  ExpectSets<uint64_t>((uint64_t{1} << 63) - 25, 50);
}

TEST_P(OrderTest, SetsOfDistantIntegersAgreeWithTheStandardLibrary) {
  ExpectSets<int64_t>(-(int64_t{1} << 62), ~uint64_t{0} / 2);
}

TEST_P(OrderTest, ManySearchesOfFloatsKeepTheOrderOfZerosAndNans) {
  const Tensor sorted = TensorOf<float>({-1, -0.0, 0.0, HUGE_VALF, NAN});
  const Tensor values = TensorOf<float>({0.0, -0.0, -NAN, HUGE_VALF, -2, 1});
  const auto search = [&](Side side) {
    return ElementsOf<int64_t>(
        SearchSorted(context_, sorted, values, side).value());
  };
  EXPECT_EQ(search(Side::kLeft), (std::vector<int64_t>{1, 1, 4, 3, 0, 3}));
  EXPECT_EQ(search(Side::kRight), (std::vector<int64_t>{3, 3, 5, 4, 0, 3}));
}

TEST_P(OrderTest, SearchesForAscendingValues) {
  for (const int length : {0, 7, 3001}) {
    std::vector<int32_t> sorted = Scrambled<int32_t>(length);
    std::vector<int32_t> values = Scrambled<int32_t>(1001);
    std::ranges::sort(sorted);
    std::ranges::sort(values);
    std::vector<int64_t> left, right;
    for (const int32_t value : values) {
      const auto equal = std::ranges::equal_range(sorted, value);
      left.push_back(equal.begin() - sorted.begin());
      right.push_back(equal.end() - sorted.begin());
    }
    const auto search = [&](Side side) {
      return ElementsOf<int64_t>(
          SearchSorted(context_, TensorOf(sorted), TensorOf(values), side)
              .value());
    };
    EXPECT_EQ(search(Side::kLeft), left);
    EXPECT_EQ(search(Side::kRight), right);
  }
}

}  // namespace
}  // namespace tensord::kernels
