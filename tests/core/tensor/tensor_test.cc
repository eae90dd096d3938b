#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "core/tensor/convert.h"
#include "core/tensor/layout.h"
#include "core/tensor/scalar.h"
#include "gtest/gtest.h"

namespace tensord::inline tensor {
namespace {

template <typename Half>
void ExpectRoundsToNearestEven(uint16_t infinity) {
  for (uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const double low = static_cast<float>(std::bit_cast<Half>(bits));
    const double high = static_cast<float>(
        std::bit_cast<Half>(static_cast<uint16_t>(bits + 1)));
    const double middle = (low + high) / 2;
    ASSERT_EQ(Half(-low).bits, bits | 0x8000);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    // These two would round to the middle on their way through a float.
    ASSERT_EQ(Half(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(Half(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(Half(1e300).bits, infinity);
  EXPECT_TRUE(
      std::isnan(static_cast<float>(Half(std::bit_cast<float>(0x7f800001)))));
}

TEST(HalfTest, EveryF16RoundsToNearestEven) {
  ExpectRoundsToNearestEven<Float16>(0x7c00);
  EXPECT_EQ(Float16(1.0).bits, 0x3c00);
  EXPECT_EQ(Float16(0x1p-24).bits, 1);
  EXPECT_EQ(Float16(65519.9).bits, 0x7bff);
  EXPECT_EQ(Float16(65520.0).bits, 0x7c00);
}

TEST(HalfTest, EveryBf16RoundsToNearestEven) {
  ExpectRoundsToNearestEven<BFloat16>(0x7f80);
  EXPECT_EQ(BFloat16(1.0).bits, 0x3f80);
}

TEST(ConvertTest, ALargeIntegerRoundsOnceIntoBf16) {
  constexpr int64_t kMiddle = (int64_t{1} << 60) + (int64_t{1} << 52);
  EXPECT_EQ(static_cast<float>(Convert<BFloat16>(kMiddle)), 0x1p60F);
  EXPECT_EQ(static_cast<float>(Convert<BFloat16>(kMiddle + 1)), 0x1.02p60F);
  EXPECT_EQ(static_cast<float>(Convert<BFloat16>(-kMiddle - 1)), -0x1.02p60F);
}

TEST(ScalarTest, FitsAnIntegerDtypeExactlyUpToItsBounds) {
  EXPECT_TRUE(Scalar(255).CheckFits(Dtype::kU8).ok());
  EXPECT_FALSE(Scalar(256).CheckFits(Dtype::kU8).ok());
  EXPECT_FALSE(Scalar(-1).CheckFits(Dtype::kU64).ok());
  EXPECT_FALSE(Scalar(uint64_t{1} << 63).CheckFits(Dtype::kI64).ok());
  EXPECT_TRUE(Scalar(-0x1p63).CheckFits(Dtype::kI64).ok());
  EXPECT_FALSE(Scalar(0x1p63).CheckFits(Dtype::kI64).ok());
  EXPECT_FALSE(Scalar(std::nan("")).CheckFits(Dtype::kI32).ok());
}

std::vector<int64_t> PositionsOf(const Layout& layout) {
  std::vector<int64_t> positions = {layout.offset};
  for (int axis = 0; axis < layout.rank(); ++axis) {
    std::vector<int64_t> longer;
    for (const int64_t position : positions) {
      for (int64_t i = 0; i < layout.shape[axis]; ++i) {
        longer.push_back(position + i * layout.strides[axis]);
      }
    }
    positions = std::move(longer);
  }
  return positions;
}

TEST(LayoutTest, CoalescingAndReshapingKeepEveryElementInItsPlace) {
  std::seed_seq seed = {1};
  std::mt19937 random(seed);
  int views = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Shape shape(random() % 5);
    for (int64_t& extent : shape) extent = 1 + random() % 4;
    Layout layout = Layout::RowMajor(shape);
    for (int axis = 0; axis < layout.rank(); ++axis) {
      const int64_t extent = layout.shape[axis];
      if (random() % 4 == 0)
        layout = layout.Sliced(axis, extent - 1, extent, -1);
      if (random() % 6 == 0)
        layout = layout.Sliced(axis, 0, (extent + 1) / 2, 2);
      if (random() % 6 == 0) layout.strides[axis] = 0;
      if (random() % 6 == 0) layout = layout.Moved(axis, 0);
    }
    const std::vector<int64_t> positions = PositionsOf(layout);
    ASSERT_EQ(PositionsOf(layout.Coalesced()), positions);
    ASSERT_EQ(layout.PositionOf(layout.count() - 1), positions.back());

    Shape target = layout.shape;
    std::ranges::shuffle(target, random);
    if (const std::optional<Layout> reshaped = layout.Reshaped(target)) {
      ASSERT_EQ(PositionsOf(*reshaped), positions);
      views += !layout.contiguous();
    } else {
      ASSERT_NE(target, layout.shape);
    }
  }
  EXPECT_GT(views, 100);
}

}  // namespace
}  // namespace tensord::inline tensor
