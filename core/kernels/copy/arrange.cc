#include "core/kernels/copy/arrange.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/copy/strided_copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/indexing/selection.h"

namespace tensord::kernels {
namespace {

Tensor Slice(const Tensor& tensor, int axis, int64_t start, int64_t count,
             int64_t step = 1) {
  return tensor.View(tensor.layout().Sliced(axis, start, count, step));
}

// The elements of `view` in row-major order, as a new tensor of `shape`. The
// view may have more than kMaxRank axes.
absl::StatusOr<Tensor> CloneAs(const Context& context, const Tensor& view,
                               ShapeView shape) {
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, view.dtype(), shape));
  if (result.count() == 0) return result;
  const Tensor from = view.View(view.layout().Coalesced());
  ABSL_RETURN_IF_ERROR(
      Copy(context, from, result.View(Layout::RowMajor(from.shape()))));
  return result;
}

// A new axis at `axis`, along which everything occurs `count` times.
void InsertRepeats(Layout& layout, int axis, int64_t count) {
  layout.shape.insert(layout.shape.begin() + axis, count);
  layout.strides.insert(layout.strides.begin() + axis, 0);
}

// Fills `axis` of `padded` after its first `extent` positions, from those.
absl::Status Extend(const Context& context, const Tensor& padded, int axis,
                    int64_t extent, Border border, const Tensor& constant) {
  const int64_t total = padded.shape()[axis];
  if (extent == total) return absl::OkStatus();
  const Tensor rest = Slice(padded, axis, extent, total - extent);
  if (border == Border::kConstant) return Copy(context, constant, rest);
  if (border == Border::kEdge || extent == 1) {
    return Copy(context, Slice(padded, axis, extent - 1, 1), rest);
  }
  int64_t filled = extent;
  int64_t period = extent;
  if (border != Border::kWrap) {
    const int64_t edge = border == Border::kReflect ? 1 : 0;
    const int64_t count = std::min(total - extent, extent - 2 * edge);
    ABSL_RETURN_IF_ERROR(Copy(context,
                              Slice(padded, axis, extent - 1 - edge, count, -1),
                              Slice(padded, axis, extent, count)));
    period = filled += count;
  }
  // What is filled is now one period, and doubles with each copy.
  for (; filled < total; filled = period *= 2) {
    const int64_t count = std::min(period, total - filled);
    ABSL_RETURN_IF_ERROR(Copy(context, Slice(padded, axis, 0, count),
                              Slice(padded, axis, filled, count)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> Concat(const Context& context,
                              absl::Span<const Tensor> parts, int axis,
                              const TensorType& type) {
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, type.dtype, type.shape));
  // All blocks go into one loop, so that small parts share the threads too.
  std::vector<StridedCopy> copies;
  std::vector<int64_t> first_blocks = {0};
  int64_t start = 0;
  for (const Tensor& part : parts) {
    if (part.count() == 0) continue;
    const Tensor place = Slice(result, axis, start, part.shape()[axis]);
    start += part.shape()[axis];
    if (part.dtype() != type.dtype) {
      ABSL_ASSIGN_OR_RETURN(const Tensor cast,
                            AsDtype(context, part, type.dtype));
      ABSL_RETURN_IF_ERROR(Copy(context, cast, place));
      continue;
    }
    copies.emplace_back(type.dtype, part.shape(), part.data(), part.strides(),
                        place.mutable_data(), place.strides(),
                        /*streaming=*/type.bytes() >= kStreamingBytes);
    first_blocks.push_back(first_blocks.back() + copies.back().blocks());
  }
  const int64_t blocks = first_blocks.back();
  if (blocks == 0) return result;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {blocks, 2 * type.count() / blocks},
      [&](int, int64_t begin, int64_t end) {
        int64_t i = std::ranges::upper_bound(first_blocks, begin) -
                    first_blocks.begin() - 1;
        for (; begin < end; begin = first_blocks[++i]) {
          copies[i].Run(begin - first_blocks[i],
                        std::min(end, first_blocks[i + 1]) - first_blocks[i]);
        }
      }));
  return result;
}

absl::StatusOr<Tensor> Roll(const Context& context, Tensor tensor,
                            ShapeView shifts) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (shifts[axis] == 0) continue;
    const int64_t stay = tensor.shape()[axis] - shifts[axis];
    ABSL_ASSIGN_OR_RETURN(tensor,
                          Concat(context,
                                 {Slice(tensor, axis, stay, shifts[axis]),
                                  Slice(tensor, axis, 0, stay)},
                                 axis, tensor.type()));
  }
  return tensor;
}

absl::StatusOr<Tensor> Tiled(const Context& context, const Tensor& tensor,
                             ShapeView repetitions) {
  Shape shape = tensor.shape();
  Layout layout = tensor.layout();
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    shape[axis] = SaturatingMultiply(shape[axis], repetitions[axis]);
    InsertRepeats(layout, axis, repetitions[axis]);
  }
  return CloneAs(context, tensor.View(std::move(layout)), shape);
}

absl::StatusOr<Tensor> Repeat(const Context& context, const Tensor& tensor,
                              const Tensor& counts, int axis) {
  ABSL_ASSIGN_OR_RETURN(Tensor wide, AsDtype(context, counts, Dtype::kI64));
  ABSL_ASSIGN_OR_RETURN(wide, Contiguous(context, std::move(wide)));
  const absl::Span<const int64_t> times(wide.data<int64_t>(), wide.count());
  int64_t total = 0;
  for (int64_t i = 0; i < times.size(); ++i) {
    if (times[i] < 0) {
      return Error(Reason::kInvalidArgument, "cannot repeat an element ",
                   counts.At(i).Text(), " times");
    }
    total = SaturatingAdd(total, times[i]);
  }
  Shape shape = tensor.shape();
  if (times.size() == 1) {
    shape[axis] = SaturatingMultiply(shape[axis], total);
    Layout layout = tensor.layout();
    InsertRepeats(layout, axis + 1, total);
    return CloneAs(context, tensor.View(std::move(layout)), shape);
  }
  if (tensor.count() == 0) {
    shape[axis] = total;
    return Tensor::Allocate(context, tensor.dtype(), shape);
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor indices,
                        Tensor::Allocate(context, Dtype::kI64, {total}));
  auto* out = indices.mutable_data<int64_t>();
  for (int64_t i = 0; i < times.size(); ++i)
    out = std::fill_n(out, times[i], i);
  return Take(context, tensor, indices, axis);
}

absl::StatusOr<Tensor> Pad(const Context& context, const Tensor& tensor,
                           ShapeView shape, ShapeView corner, Border border,
                           const Scalar& constant) {
  if (tensor.count() == 0)
    return Full(context, tensor.dtype(), shape, constant);
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, tensor.dtype(), shape));
  ABSL_ASSIGN_OR_RETURN(const Tensor element,
                        Tensor::Of(context, tensor.dtype(), constant));
  // The result with its first `rank` axes cut to where `tensor` lies.
  const auto middle = [&](int rank) {
    Tensor view = result;
    for (int axis = 0; axis < rank; ++axis) {
      view = Slice(view, axis, corner[axis], tensor.shape()[axis]);
    }
    return view;
  };
  ABSL_RETURN_IF_ERROR(Copy(context, tensor, middle(tensor.rank())));
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    const Tensor view = middle(axis);
    const int64_t extent = tensor.shape()[axis];
    const int64_t end = corner[axis] + extent;
    for (const Tensor& outward :
         {Slice(view, axis, corner[axis], shape[axis] - corner[axis]),
          Slice(view, axis, end - 1, end, -1)}) {
      ABSL_RETURN_IF_ERROR(
          Extend(context, outward, axis, extent, border, element));
    }
  }
  return result;
}

absl::StatusOr<Tensor> KeepTriangle(const Context& context, Tensor tensor,
                                    Triangle triangle, int64_t k) {
  if (tensor.count() == 0) return tensor;
  ABSL_ASSIGN_OR_RETURN(Tensor result, Writable(context, std::move(tensor)));
  const int64_t rows = result.shape()[result.rank() - 2];
  const int64_t columns = result.shape().back();
  const int64_t size = SizeOf(result.dtype());
  const bool lower = triangle == Triangle::kLower;
  // In the first row, the first column to the right of the cut.
  const int64_t cut = std::clamp(k, -rows, columns) + (lower ? 1 : 0);
  std::byte* const data = result.mutable_data();
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {result.count() / columns, columns},
      [&](int, int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const auto left = std::clamp<int64_t>(cut + row % rows, 0, columns);
          std::memset(data + (row * columns + (lower ? left : 0)) * size, 0,
                      (lower ? columns - left : left) * size);
        }
      }));
  return result;
}

Layout DiagonalOf(const Layout& layout, int64_t k) {
  const int row = layout.rank() - 2;
  const int column = row + 1;
  k = std::clamp(k, -layout.shape[row], layout.shape[column]);
  const int64_t first_row = std::max<int64_t>(-k, 0);
  const int64_t first_column = std::max<int64_t>(k, 0);
  const int64_t length = std::min(layout.shape[row] - first_row,
                                  layout.shape[column] - first_column);
  Layout diagonal = layout.Selected(column, length > 0 ? first_column : 0)
                        .Sliced(row, length > 0 ? first_row : 0, length);
  diagonal.strides[row] += layout.strides[column];
  return diagonal;
}

}  // namespace tensord::kernels
