#include "core/kernels/indexing/selection.h"

#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "core/kernels/copy/arrange.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/indexing/positions.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

std::vector<int32_t> Counting(int64_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// In [-extent, extent).
std::vector<int64_t> RandomIndices(int64_t count, int64_t extent) {
  std::mt19937_64 random(count);
  std::vector<int64_t> indices(count);
  for (int64_t& index : indices) index = random() % (2 * extent) - extent;
  return indices;
}

class SelectionTest : public ThreadedTest {
 protected:
  static constexpr int64_t kExtent = 50;

  // The row-major numbers of the elements of [outer, kExtent, inner] that
  // `indices` select along the middle axis.
  static std::vector<int32_t> Selected(int64_t outer,
                                       const std::vector<int64_t>& indices,
                                       int64_t inner) {
    std::vector<int32_t> numbers(outer * indices.size() * inner);
    int32_t* row = numbers.data();
    for (int64_t i = 0; i < outer; ++i) {
      for (const int64_t index : indices) {
        std::iota(row, row + inner,
                  (i * kExtent + (index + kExtent) % kExtent) * inner);
        row += inner;
      }
    }
    return numbers;
  }

  void ExpectTakes(int64_t outer, int64_t count, int64_t inner) {
    const Tensor x =
        TensorOf(Counting(outer * kExtent * inner), {outer, kExtent, inner});
    const std::vector<int64_t> indices = RandomIndices(count, kExtent);
    EXPECT_EQ(
        ElementsOf<int32_t>(Take(context_, x, TensorOf(indices), 1).value()),
        Selected(outer, indices, inner))
        << "rows of " << inner;
  }

  void ExpectScatters(int64_t outer, int64_t count, int64_t inner,
                      Combine combine) {
    const std::vector<int64_t> indices = RandomIndices(count, kExtent);
    const std::vector<int32_t> places = Selected(outer, indices, inner);
    const std::vector<int32_t> values = Counting(places.size());
    std::vector<int32_t> expected = Counting(outer * kExtent * inner);
    const Tensor x = TensorOf(expected, {outer, kExtent, inner});
    for (int i = 0; i < places.size(); ++i) {
      expected[places[i]] =
          values[i] + (combine == Combine::kAdd ? expected[places[i]] : 0);
    }
    const Edit edit =
        Scatter(
            context_, x.type(),
            SelectSlices(context_, x.layout(), TensorOf(indices), 1).value(),
            TensorOf(values, {outer, count, inner}), combine)
            .value();
    ASSERT_TRUE(edit.apply(context_, x).ok());
    EXPECT_EQ(ElementsOf<int32_t>(x), expected);
  }
};

INSTANTIATE_TEST_SUITE_P(Threads, SelectionTest, ThreadCounts());

TEST_P(SelectionTest, TakesRowsOfEveryLength) {
  for (const int64_t inner : {1, 2, 3, 4, 7, 16, 17, 1001})
    ExpectTakes(3, 70'000 / inner, inner);
  ExpectTakes(1, 2, 40'001);
}

TEST_P(SelectionTest, TakesMoreThanTheCacheHolds) {
  ExpectTakes(1, kStreamingBytes / (4 * 301) + 1, 301);
}

TEST_P(SelectionTest, RepeatedPositionsAreCombinedInOrder) {
  for (const Combine combine : {Combine::kReplace, Combine::kAdd}) {
    ExpectScatters(1, 100'000, 1, combine);
    ExpectScatters(7, 1000, 21, combine);
  }
}

TEST_P(SelectionTest, NamesTheFirstIndexOutOfRange) {
  std::vector<int64_t> indices(200'000, 0);
  indices[150'000] = -51;
  indices[199'999] = 50;
  EXPECT_EQ(PositionsAlong(context_, TensorOf(indices), {2, kExtent})
                .status()
                .message(),
            "index -51 is out of range for axis 2 of extent 50");
}

TEST_P(SelectionTest, IndicesThatArePositionsAreCheckedAndNotCopied) {
  const Tensor indices = TensorOf<int64_t>({3, 0, kExtent - 1});
  EXPECT_EQ(PositionsAlong(context_, indices, {0, kExtent}).value().buffer(),
            indices.buffer());
  for (const int64_t extent : {int64_t{0}, kExtent - 1}) {
    EXPECT_EQ(ReasonOf(PositionsAlong(context_, indices, {0, extent}).status()),
              "INDEX_OUT_OF_RANGE");
  }
}

TEST_P(SelectionTest, UnusedIndicesAreCheckedOnlyAtRankZero) {
  const Selector none = {TensorOf<int64_t>({}), 1, 1};
  const auto reason = [&](ShapeView shape) {
    const Selector beyond = {TensorOf<int64_t>({3}, shape)};
    return ReasonOf(
        Select(context_, Layout::RowMajor({3, 3}), {beyond, none}, 0).status());
  };
  EXPECT_EQ(reason({1}), "");
  EXPECT_EQ(reason({}), "INDEX_OUT_OF_RANGE");
}

TEST_P(SelectionTest, AScatterIsRefusedIfNoMemoryBoundsItsWork) {
  const TensorType type = {Dtype::kU8, {1, 1'000'000}};
  const Tensor zeros = TensorOf(std::vector<int64_t>(1'000'000));
  const auto edit = Scatter(
      context_, type,
      SelectSlices(context_, Layout::RowMajor(type.shape), zeros, 0).value(),
      TensorOf<uint8_t>({1}), Combine::kAdd);
  EXPECT_EQ(ReasonOf(edit.status()), "MEMORY_LIMIT");
}

TEST_P(SelectionTest, AddingToFloatsCostsOnlyTheRowsThatChange) {
  const TensorType type = {Dtype::kF16, {int64_t{1} << 40, 3}};
  const auto edit = Scatter(context_, type,
                            SelectSlices(context_, Layout::RowMajor(type.shape),
                                         TensorOf<int64_t>({7, -1, 7}), 0)
                                .value(),
                            TensorOf<float>({1}), Combine::kAdd);
  ASSERT_TRUE(edit.ok()) << edit.status();
  int64_t touched = 0;
  edit->footprint([&](int64_t, int64_t count) { touched += count; });
  EXPECT_EQ(touched, 6);
}

TEST_P(SelectionTest, FindsNonzeroElementsAtEveryDensity) {
  for (const int one_in : {1, 2, 100, 50'000}) {
    std::mt19937 random(one_in);
    std::vector<uint8_t> mask(200'003);
    std::vector<int64_t> numbers;
    for (int i = 0; i < mask.size(); ++i) {
      mask[i] = random() % one_in == 0;
      if (mask[i]) numbers.push_back(i);
    }
    EXPECT_EQ(
        ElementsOf<int64_t>(FlatNonzero(context_, TensorOf(mask)).value()),
        numbers);
  }
}

TEST_P(SelectionTest, GivesTheIndicesOfNonzeroElementsAlongEachAxis) {
  std::vector<uint8_t> mask(7 * 5 * 11 * 301);
  std::mt19937 random(mask.size());
  std::vector<std::vector<int64_t>> indices(4);
  for (int i = 0; i < mask.size(); ++i) {
    mask[i] = random() % (i < 50'000 ? 2 : 500) == 0;
    if (!mask[i]) continue;
    indices[0].push_back(i / 301 / 11 / 5);
    indices[1].push_back(i / 301 / 11 % 5);
    indices[2].push_back(i / 301 % 11);
    indices[3].push_back(i % 301);
  }
  const Tensors found =
      Nonzero(context_, TensorOf(mask, {7, 5, 11, 301})).value();
  for (int axis = 0; axis < 4; ++axis)
    EXPECT_EQ(ElementsOf<int64_t>(found[axis]), indices[axis]);
}

TEST_P(SelectionTest, ConcatenatesPartsOfManySizes) {
  const std::vector<int32_t> numbers = Counting(3 * 100'000);
  const Tensor whole = TensorOf(numbers, {3, 100'000});
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t extent : {1, 0, 4096, 60'000, 3, 35'900}) {
    parts.push_back(whole.View(whole.layout().Sliced(1, start, extent)));
    start += extent;
  }
  EXPECT_EQ(
      ElementsOf<int32_t>(Concat(context_, parts, 1, whole.type()).value()),
      numbers);
}

}  // namespace
}  // namespace tensord::kernels
