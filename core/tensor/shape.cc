#include "core/tensor/shape.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "absl/strings/str_join.h"

namespace tensord::inline tensor {
namespace {

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

}  // namespace

int64_t SaturatingMultiply(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? kHighest : product;
}

int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum;
  return __builtin_add_overflow(a, b, &sum) ? kHighest : sum;
}

std::string ShapeText(ShapeView shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ","), "]");
}

absl::Status Validate(ShapeView shape) {
  // Times 16 bytes, and with room for sums of a few such sizes.
  constexpr int64_t kMostElements = int64_t{1} << 56;
  if (shape.size() > kMaxRank)
    return LimitExceeded("max_rank", kMaxRank, shape.size());
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) {
      return Error(Reason::kInvalidArgument, "the shape ", ShapeText(shape),
                   " has a negative extent");
    }
    count = SaturatingMultiply(count, std::max<int64_t>(extent, 1));
  }
  if (count > kMostElements) {
    return Error(Reason::kInvalidArgument, "the shape ", ShapeText(shape),
                 " overflows: the product of its extents may be at most 2^56");
  }
  return absl::OkStatus();
}

absl::StatusOr<Shape> BroadcastShapes(ShapeView a, ShapeView b) {
  const ShapeView longer = a.size() >= b.size() ? a : b;
  const ShapeView shorter = a.size() >= b.size() ? b : a;
  Shape shape(longer.begin(), longer.end());
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& extent = shape[longer.size() - shorter.size() + i];
    if (extent == 1) {
      extent = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != extent) {
      return Error(Reason::kShapeMismatch, "the shapes ", ShapeText(a), " and ",
                   ShapeText(b), " do not broadcast");
    }
  }
  ABSL_RETURN_IF_ERROR(Validate(shape));
  return shape;
}

bool BroadcastsTo(ShapeView from, ShapeView to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](int64_t f, int64_t t) { return f == 1 || f == t; });
}

absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return Error(Reason::kAxisOutOfRange, "axis ", axis,
                 " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<Axes> ResolveAxes(absl::Span<const int32_t> axes, int rank) {
  Axes resolved;
  for (const int32_t given : axes) {
    ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, rank));
    if (std::ranges::find(resolved, axis) != resolved.end()) {
      return Error(Reason::kInvalidArgument, "axis ", axis, " is given twice");
    }
    resolved.push_back(axis);
  }
  return resolved;
}

Axes AllAxes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace tensord::inline tensor
