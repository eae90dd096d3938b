#include "core/kernels/reduce/reduce.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/reduce/extents.h"
#include "core/kernels/reduce/fold_pass.h"

namespace tensord::kernels {
namespace {

// The longest of `axes`, with those that adjoin it in `sequence` until they
// hold `enough` elements.
Axes AroundLongest(ShapeView shape, const Axes& sequence, const Axes& axes,
                   int64_t enough) {
  if (axes.empty()) return {};
  const auto folded = [&](int axis) {
    return std::ranges::count(axes, axis) > 0;
  };
  auto first = std::ranges::max_element(sequence, {}, [&](int axis) {
    return std::pair(folded(axis) ? shape[axis] : 0, axis);
  });
  auto last = first + 1;
  int64_t count = shape[*first];
  while (count < enough && last != sequence.end() && folded(*last))
    count *= shape[*last++];
  while (count < enough && first != sequence.begin() && folded(first[-1]))
    count *= shape[*--first];
  return {first, last};
}

// Which of `axes` to fold next, and how to read them.
Extents NextExtents(Fold fold, const Expression& input,
                    absl::Span<const int> axes) {
  const ShapeView shape = input.shape();
  const Axes reading = ReadingOrder(input);
  // Where the fold rounds, the layout may have no say. One axis can be folded
  // in place in any layout, so others join it only if it would leave too much
  // to write.
  const bool rounds = IsInexact(input.dtype()) &&
                      (fold == Fold::kSum || fold == Fold::kProduct);
  const Axes sequence =
      rounds ? AllAxes(static_cast<int>(shape.size())) : reading;
  const int64_t count =
      CountOf(shape) / CountOf(ReducedShape(shape, axes, false));
  const int64_t enough = rounds ? std::max<int64_t>(32, count >> 20) : count;
  return {shape, reading,
          AroundLongest(shape, WithoutUnitAxes(shape, sequence),
                        WithoutUnitAxes(shape, axes), enough)};
}

}  // namespace

Scalar FoldOfNothing(Fold fold, Dtype dtype) {
  if (fold == Fold::kSum) return Scalar(0);
  if (fold == Fold::kProduct) return Scalar(1);
  if (IsInexact(dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return Scalar(fold == Fold::kMin ? kInfinity : -kInfinity);
  }
  const IntegerLimits limits = IntegerLimitsOf(dtype);
  return fold == Fold::kMin ? Scalar(limits.highest) : Scalar(limits.lowest);
}

absl::StatusOr<Tensor> Reduce(const Context& context, Fold fold,
                              Expression input, absl::Span<const int> axes) {
  ABSL_RETURN_IF_ERROR(input.status());
  const Dtype dtype = input.dtype();
  const Shape shape = ReducedShape(input.shape(), axes, /*keepdims=*/true);
  if (CountOf(input.shape()) == 0)
    return Full(context, dtype, shape, FoldOfNothing(fold, dtype));

  do {
    input = Cast(std::move(input), ComputeDtype(dtype));
    const Extents extents = NextExtents(fold, input, axes);
    ABSL_ASSIGN_OR_RETURN(input, FoldPass(context, fold, input, extents));
  } while (input.shape() != ShapeView(shape));
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Evaluate(context, Cast(std::move(input), dtype)));
  return Contiguous(context, std::move(result));
}

Tensor DropAxes(const Tensor& reduced, absl::Span<const int> axes) {
  Axes kept = AllAxes(reduced.rank());
  for (const int axis : axes) kept.erase(std::ranges::find(kept, axis));
  return reduced.View(reduced.layout().Permuted(kept));
}

Shape ReducedShape(ShapeView shape, absl::Span<const int> axes, bool keepdims) {
  Shape reduced;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) {
      reduced.push_back(shape[axis]);
    } else if (keepdims) {
      reduced.push_back(1);
    }
  }
  return reduced;
}

}  // namespace tensord::kernels
