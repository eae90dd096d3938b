// Pooling and the norms of channels, at sizes that take several blocks, with
// the channels first and last.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "core/kernels/nn/channel_norm.h"
#include "core/kernels/nn/channels_last.h"
#include "core/kernels/nn/resample.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using Floats = std::vector<float>;

bool AreClose(const Floats& a, const Floats& b) {
  return std::ranges::equal(a, b, [](float x, float y) {
    return std::abs(x - y) <= 1e-5 || (std::isnan(x) && std::isnan(y));
  });
}

// Of the elements of `x` at `places`: (x - mean) / deviation * 2 + 1.
void Standardize(Floats& x, const std::vector<int64_t>& places) {
  double mean = 0;
  double variance = 0;
  for (const int64_t i : places) mean += x[i];
  mean /= places.size();
  for (const int64_t i : places) variance += (x[i] - mean) * (x[i] - mean);
  const double deviation = std::sqrt(variance / places.size());
  for (const int64_t i : places) x[i] = (x[i] - mean) / deviation * 2 + 1;
}

class ImagesTest : public ThreadedTest {
 protected:
  Floats Drawn(int64_t count) {
    Floats elements(count);
    for (float& element : elements)
      element = static_cast<int>(dice_() % 99) - 60;
    return elements;
  }

  Tensors InBothOrders(const Floats& elements, ShapeView shape) {
    const Tensor first = TensorOf(elements, shape);
    return {first, *InOrder(context_, first, ChannelsLast(first.rank(), 1))};
  }

  // `shape` is [batch, channels, pixels].
  void CheckNorm(const Floats& x, const Shape& shape, const ChannelNorm& norm) {
    const int64_t run = norm.channels_each * shape[2];
    const int64_t groups = shape[1] / norm.channels_each;
    std::vector<std::vector<int64_t>> slices(
        norm.across_batch ? groups : shape[0] * groups);
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      slices[i / run % slices.size()].push_back(i);
    }
    Floats expected = x;
    for (const auto& places : slices) Standardize(expected, places);
    for (const Tensor& images : InBothOrders(x, shape)) {
      const Tensor result = StandardizeChannels(context_, images, norm,
                                                TensorOf(Floats(shape[1], 2)),
                                                TensorOf(Floats{1}))
                                .value();
      EXPECT_EQ(result.strides(), images.strides());
      EXPECT_TRUE(AreClose(ElementsOf<float>(result), expected))
          << ShapeText(shape) << ShapeText(images.strides());
    }
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run is the same.
  std::mt19937 dice_{1};
};

TEST_P(ImagesTest, ChannelsAreStandardisedInGroupsOrAcrossTheBatch) {
  for (const Shape& shape : {Shape{1, 2, 66001}, Shape{2, 1030, 33}}) {
    const Floats x = Drawn(CountOf(shape));
    CheckNorm(x, shape, {.channels_each = 2});
    CheckNorm(x, shape, {.across_batch = true});
  }
}

TEST_P(ImagesTest, ANormSurvivesVastAndTinyNumbersAndKeepsNanInItsGroup) {
  const Shape shape = {2, 5, 37};
  Floats x = Drawn(CountOf(shape));
  for (int64_t i = 0; i < shape[2]; ++i) {
    x[i] *= 5e36F;
    x[shape[2] + i] *= 1e-43F;
    x[2 * shape[2] + i] += 1.6e7F;
  }
  x[3 * shape[2] + 5] = std::nanf("");
  x[4 * shape[2]] = std::numeric_limits<float>::infinity();
  CheckNorm(x, shape, {});
}

TEST_P(ImagesTest, PoolingTakesEachWindowsLargestElementOrItsMean) {
  // Its windows are `size` square, 2 apart.
  const auto check = [&](const Shape& shape, int64_t size, bool maximum) {
    const int64_t height = (shape[2] - size) / 2 + 1;
    const int64_t width = (shape[3] - size) / 2 + 1;
    Floats x = Drawn(CountOf(shape));
    x[shape[3] + 2] = std::nanf("");
    Floats expected;
    for (int64_t i = 0; i < shape[0] * shape[1] * height * width; ++i) {
      const int64_t line =
          i / width / height * shape[2] + i / width % height * 2;
      double sum = 0;
      float highest = std::numeric_limits<float>::lowest();
      for (int64_t tap = 0; tap < size * size; ++tap) {
        const float term =
            x[(line + tap / size) * shape[3] + i % width * 2 + tap % size];
        sum += term;
        highest = std::max(highest, term);
      }
      expected.push_back(maximum && !std::isnan(sum) ? highest
                                                     : sum / size / size);
    }
    const auto taps = [size](int64_t i) {
      return Taps{2 * i, size, 1, 1, 1, static_cast<double>(size)};
    };
    const Resampling how = {maximum,
                            {{2, height, size, taps}, {3, width, size, taps}}};
    for (const Tensor& images : InBothOrders(x, shape)) {
      EXPECT_TRUE(AreClose(
          ElementsOf<float>(Resample(context_, images, how).value()), expected))
          << ShapeText(shape) << ShapeText(images.strides());
    }
  };
  for (const bool maximum : {false, true}) {
    check({3, 19, 23, 41}, 3, maximum);
    check({2, 9, 8, 11}, 2, maximum);
    check({2, 3, 29, 15}, 10, maximum);
    check({1, 530, 5, 7}, 5, maximum);
  }
}

TEST_P(ImagesTest, AMeanOfEqualElementsIsThatElementHoweverLargeOrSmall) {
  for (const float element : {3.3e38F, 1e-45F}) {
    for (const int64_t size : {1, 2, 3, 9}) {
      const auto taps = [size](int64_t) {
        return Taps{.count = size, .divisor = static_cast<double>(size)};
      };
      for (const Tensor& images :
           InBothOrders(Floats(11 * size, element), {1, 11, size})) {
        const Tensor means =
            Resample(context_, images, {false, {{2, 1, size, taps}}}).value();
        EXPECT_EQ(ElementsOf<float>(means), Floats(11, element)) << size;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, ImagesTest, testing::Values(1, 3));

}  // namespace
}  // namespace tensord::kernels
