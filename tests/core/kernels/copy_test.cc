#include "core/kernels/copy/copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/kernels/copy/arrange.h"
#include "core/kernels/copy/strided_copy.h"
#include "tests/core/kernels/each_target.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using Bytes = std::vector<std::byte>;

constexpr Dtype kOfEachSize[] = {Dtype::kU8, Dtype::kU16, Dtype::kU32,
                                 Dtype::kU64, Dtype::kC128};

// The elements in row-major order, found one at a time.
Bytes NaiveBytes(const Tensor& tensor) {
  const int64_t size = SizeOf(tensor.dtype());
  Bytes bytes(tensor.bytes());
  for (int64_t i = 0; i < tensor.count(); ++i) {
    std::memcpy(&bytes[i * size],
                tensor.buffer()->data() + tensor.layout().PositionOf(i) * size,
                size);
  }
  return bytes;
}

class CopyTest : public ThreadedTest {
 protected:
  int64_t Below(int64_t limit) { return random_() % limit; }

  Tensor Noise(Dtype dtype, ShapeView shape) {
    Tensor tensor = Tensor::Allocate(context_, dtype, shape).value();
    std::generate_n(tensor.mutable_data(), tensor.bytes(),
                    [&] { return static_cast<std::byte>(random_()); });
    return tensor;
  }

  // One long axis, and others of the extents that have loops of their own.
  Shape AnyShape() {
    constexpr int64_t kShort[] = {1, 2, 3, 4, 5, 9, 17, 33};
    Shape shape = {33 + Below(100), kShort[Below(8)]};
    if (Below(2) == 0) shape.push_back(kShort[Below(4)]);
    std::ranges::shuffle(shape, random_);
    return shape;
  }

  // A view whose axes may be permuted, spaced, flipped, cut or broadcast.
  Tensor AnyView(Dtype dtype, const Shape& shape, bool may_broadcast) {
    constexpr int64_t kSteps[] = {1, 1, 1, 1, 1, -1, 2, 3, 4, 0};
    Layout layout = Layout::RowMajor(shape);
    Axes order = AllAxes(layout.rank());
    if (Below(2) == 0) std::ranges::shuffle(order, random_);
    int64_t span = 1;
    for (const int axis : std::views::reverse(order)) {
      const int64_t step = kSteps[Below(may_broadcast ? 10 : 9)];
      layout.strides[axis] = step * span;
      if (step < 0) layout.offset += (shape[axis] - 1) * span;
      span *= (shape[axis] - 1) * std::abs(step) + 1 + (Below(4) == 0 ? 1 : 0);
    }
    return Noise(dtype, {span}).View(layout);
  }

  // Calls check(dtype) `times` for each size of element and each SIMD target.
  template <typename Check>
  void Repeatedly(int times, Check check) {
    OnEachTarget([&] {
      for (const Dtype dtype : kOfEachSize) {
        for (int i = 0; i < times; ++i) check(dtype);
      }
    });
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

INSTANTIATE_TEST_SUITE_P(Threads, CopyTest, ThreadCounts());

TEST_P(CopyTest, CopiesBetweenAnyTwoLayoutsAndWritesNothingElse) {
  Repeatedly(40, [&](Dtype dtype) {
    const Shape shape = AnyShape();
    const Tensor from = AnyView(dtype, shape, /*may_broadcast=*/true);
    const Tensor to = Below(3) == 0
                          ? AnyView(dtype, shape, /*may_broadcast=*/false)
                          : Noise(dtype, shape);
    const int64_t size = SizeOf(dtype);
    const std::byte* const whole = to.buffer()->data();
    Bytes expected(whole, whole + to.buffer()->size());
    const Bytes elements = NaiveBytes(from);
    for (int64_t i = 0; i < to.count(); ++i) {
      std::memcpy(&expected[to.layout().PositionOf(i) * size],
                  &elements[i * size], size);
    }
    const StridedCopy copy(dtype, shape, from.data(), from.strides(),
                           to.mutable_data(), to.strides(),
                           /*streaming=*/Below(2) == 0);
    copy.Run(0, copy.blocks());
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), whole))
        << absl::StrCat(from.type()) << " from " << ShapeText(from.strides())
        << " to " << ShapeText(to.strides());
  });
}

TEST_P(CopyTest, CopiesAnyRangeOfAnyLayout) {
  Repeatedly(40, [&](Dtype dtype) {
    const Tensor from = AnyView(dtype, AnyShape(), /*may_broadcast=*/true);
    const int64_t begin = Below(from.count());
    const int64_t count = 1 + Below(from.count() - begin);
    Bytes range(count * SizeOf(dtype));
    CopyRange(from, begin, count, range.data());
    EXPECT_TRUE(std::equal(range.begin(), range.end(),
                           NaiveBytes(from).begin() + begin * SizeOf(dtype)))
        << absl::StrCat(from.type()) << " from " << ShapeText(from.strides());
  });
}

TEST_P(CopyTest, TransposesPlanesOfManyBlocks) {
  Repeatedly(1, [&](Dtype dtype) {
    for (const Shape& shape : {Shape{131, 259}, {3, 7001}, {7001, 4}}) {
      const Tensor from = Transposed(Noise(dtype, shape));
      const Bytes expected = NaiveBytes(from);
      for (const bool streaming : {false, true}) {
        Bytes to(from.bytes());
        const StridedCopy copy(dtype, from.shape(), from.data(), from.strides(),
                               to.data(), {shape[0], 1}, streaming);
        copy.Run(0, copy.blocks());
        EXPECT_TRUE(to == expected) << absl::StrCat(from.type());
      }
    }
  });
}

TEST_P(CopyTest, ConcatenatesNarrowColumns) {
  const Tensor whole = Noise(Dtype::kU32, {40'001, 6});
  const auto columns = [&](int64_t start, int64_t count) {
    return Clone(context_, whole.View(whole.layout().Sliced(1, start, count)))
        .value();
  };
  const Tensor joined =
      Concat(context_, {columns(0, 1), columns(1, 3), columns(4, 2)}, 1,
             whole.type())
          .value();
  EXPECT_TRUE(NaiveBytes(joined) == NaiveBytes(whole));
}

TEST_P(CopyTest, RollsManyAxesAtOnce) {
  const Shape shifts = {1, 0, 3, 2, 40, 6};
  const Tensor x = Noise(Dtype::kU64, {2, 3, 5, 4, 101, 7});
  std::vector<uint64_t> expected(x.count());
  for (int64_t i = 0; i < x.count(); ++i) {
    int64_t place = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t stride = x.strides()[axis];
      place += (i / stride + shifts[axis]) % x.shape()[axis] * stride;
    }
    expected[place] = x.data<uint64_t>()[i];
  }
  EXPECT_TRUE(ElementsOf<uint64_t>(Roll(context_, x, shifts).value()) ==
              expected);
}

}  // namespace
}  // namespace tensord::kernels
