// Shapes, axes, and the type of a tensor.

#ifndef TENSORD_CORE_TENSOR_SHAPE_H_
#define TENSORD_CORE_TENSOR_SHAPE_H_

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/runtime/error.h"
#include "core/tensor/dtype.h"

namespace tensord::inline tensor {

inline constexpr int kMaxRank = 32;

// In a checked step's result: an extent that depends on data.
inline constexpr int64_t kUnknownExtent = -1;

using Shape = absl::InlinedVector<int64_t, 5>;
using ShapeView = absl::Span<const int64_t>;

// Axes that are in range and not negative.
using Axes = absl::InlinedVector<int, 6>;

// The product of the extents of a shape that has passed Validate, or of part of
// one.
inline int64_t CountOf(ShapeView shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// a * b and a + b of non-negative sizes, or the largest int64_t on overflow,
// which Validate and the allocator then refuse.
int64_t SaturatingMultiply(int64_t a, int64_t b);
int64_t SaturatingAdd(int64_t a, int64_t b);

// Such as "[2,3]".
std::string ShapeText(ShapeView shape);

struct TensorType {
  Dtype dtype = Dtype::kBool;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return CountOf(shape); }
  int64_t bytes() const { return count() * SizeOf(dtype); }
  // Whether every extent is known.
  bool exact() const {
    return std::ranges::find(shape, kUnknownExtent) == shape.end();
  }

  friend bool operator==(const TensorType&, const TensorType&) = default;

  // Such as "f32[2,3]".
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const TensorType& type) {
    sink.Append(NameOf(type.dtype));
    sink.Append(ShapeText(type.shape));
  }
};

// Refuses a rank above kMaxRank, a negative extent, and non-zero extents whose
// product is so large that a byte count in any dtype could overflow.
absl::Status Validate(ShapeView shape);

// The shape that both broadcast to, or SHAPE_MISMATCH.
absl::StatusOr<Shape> BroadcastShapes(ShapeView a, ShapeView b);

// Whether `from` broadcasts to exactly `to`.
bool BroadcastsTo(ShapeView from, ShapeView to);

// `axis`, which may count from the end, in [0, rank); or AXIS_OUT_OF_RANGE.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);

// The same for several, in their order. An axis that is given twice is an
// error.
absl::StatusOr<Axes> ResolveAxes(absl::Span<const int32_t> axes, int rank);

// 0, 1, ..., rank - 1.
Axes AllAxes(int rank);

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_SHAPE_H_
