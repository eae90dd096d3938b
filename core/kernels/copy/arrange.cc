#include "core/kernels/copy/arrange.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/copy/strided_copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/indexing/selection.h"
#include "core/tensor/strings.h"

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

// Each index of `times` as often as that says, which is `total` in all.
absl::StatusOr<Tensor> RepeatedIndices(const Context& context,
                                       absl::Span<const int64_t> times,
                                       int64_t total) {
  ABSL_ASSIGN_OR_RETURN(Tensor indices,
                        Tensor::Allocate(context, Dtype::kI64, {total}));
  auto* out = indices.mutable_data<int64_t>();
  const int64_t* const end = out + total;
  // Writing too many, for the next index to overwrite, saves a branch that
  // varying counts would make unpredictable.
  constexpr int64_t kAtOnce = 8;
  for (int64_t i = 0; i < times.size(); out += times[i++]) {
    if (times[i] <= kAtOnce && end - out >= kAtOnce) {
      std::fill_n(out, kAtOnce, i);
    } else {
      std::fill_n(out, times[i], i);
    }
  }
  return indices;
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

// Copies into parts of one tensor. Their blocks go into one loop, so that small
// parts share the threads too.
class Copies {
 public:
  explicit Copies(const Tensor& whole)
      : count_(whole.count()), streaming_(whole.bytes() >= kStreamingBytes) {}

  // The buffers must last until it has run.
  void Add(const Tensor& from, const Tensor& to) {
    if (from.count() == 0) return;
    ShareStrings(from, to);
    copies_.emplace_back(to.dtype(), to.shape(), from.data(), from.strides(),
                         to.mutable_data(), to.strides(), streaming_);
    first_blocks_.push_back(blocks() + copies_.back().blocks());
  }

  absl::Status RunInTurn(const Context& context) const {
    if (copies_.empty()) return absl::OkStatus();
    return context.ParallelFor(
        {blocks(), 2 * count_ / blocks()},
        [&](int, int64_t begin, int64_t end) {
          int64_t i = std::ranges::upper_bound(first_blocks_, begin) -
                      first_blocks_.begin() - 1;
          for (; begin < end; begin = first_blocks_[++i]) {
            copies_[i].Run(
                begin - first_blocks_[i],
                std::min(end, first_blocks_[i + 1]) - first_blocks_[i]);
          }
        });
  }

  // For parts that lie between each other: all advance together, a band of the
  // whole at a time, so that a cache line that they share is fetched once.
  absl::Status RunInStep(const Context& context) const {
    constexpr int64_t kBlocksPerBand = 8;
    constexpr int64_t kMostParts = 64;  // A block of each must fit a cache.
    const int64_t parts = std::ssize(copies_);
    const int64_t bands = blocks() / std::max(parts, kBlocksPerBand);
    if (parts > kMostParts || bands < context.pool().threads())
      return RunInTurn(context);
    return context.ParallelFor(
        {bands, 2 * count_ / bands}, [&](int, int64_t begin, int64_t end) {
          for (int64_t band = begin; band < end; ++band) {
            for (const StridedCopy& copy : copies_) {
              const absl::int128 blocks = copy.blocks();
              copy.Run(static_cast<int64_t>(blocks * band / bands),
                       static_cast<int64_t>(blocks * (band + 1) / bands));
            }
          }
        });
  }

 private:
  int64_t blocks() const { return first_blocks_.back(); }

  const int64_t count_;
  const bool streaming_;
  std::vector<StridedCopy> copies_;
  std::vector<int64_t> first_blocks_ = {0};
};

}  // namespace

absl::StatusOr<Tensor> Concat(const Context& context,
                              absl::Span<const Tensor> parts, int axis,
                              const TensorType& type) {
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, type.dtype, type.shape));
  Copies copies(result);
  int64_t start = 0;
  for (const Tensor& part : parts) {
    const Tensor place = Slice(result, axis, start, part.shape()[axis]);
    start += part.shape()[axis];
    if (part.dtype() == type.dtype) {
      copies.Add(part, place);
    } else {
      ABSL_ASSIGN_OR_RETURN(const Tensor cast,
                            AsDtype(context, part, type.dtype));
      ABSL_RETURN_IF_ERROR(Copy(context, cast, place));
    }
  }
  const bool interleaved = CountOf(ShapeView(type.shape).first(axis)) > 1;
  ABSL_RETURN_IF_ERROR(interleaved ? copies.RunInStep(context)
                                   : copies.RunInTurn(context));
  return result;
}

absl::StatusOr<Tensor> Roll(const Context& context, Tensor tensor,
                            ShapeView shifts) {
  // Each axis doubles the boxes to copy, so a pass takes only a few.
  constexpr int kMostBoxes = 8;
  for (int axis = 0; axis < tensor.rank();) {
    if (shifts[axis] == 0) {
      ++axis;
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(
        Tensor rolled,
        Tensor::Allocate(context, tensor.dtype(), tensor.shape()));
    std::vector<std::pair<Tensor, Tensor>> boxes = {{tensor, rolled}};
    for (; axis < tensor.rank() && boxes.size() < kMostBoxes; ++axis) {
      const int64_t shift = shifts[axis];
      if (shift == 0) continue;
      const int64_t stay = tensor.shape()[axis] - shift;
      for (const auto& [from, to] : std::exchange(boxes, {})) {
        boxes.emplace_back(Slice(from, axis, stay, shift),
                           Slice(to, axis, 0, shift));
        boxes.emplace_back(Slice(from, axis, 0, stay),
                           Slice(to, axis, shift, stay));
      }
    }
    Copies copies(rolled);
    for (const auto& [from, to] : boxes) copies.Add(from, to);
    ABSL_RETURN_IF_ERROR(copies.RunInStep(context));
    tensor = std::move(rolled);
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
                        RepeatedIndices(context, times, total));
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
  // What is kept of a shared tensor is copied in the same pass.
  ABSL_ASSIGN_OR_RETURN(const Tensor source,
                        Contiguous(context, std::move(tensor)));
  const bool in_place = source.writable();
  ABSL_ASSIGN_OR_RETURN(
      Tensor result,
      in_place ? source
               : Tensor::Allocate(context, source.dtype(), source.shape()));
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
          const int64_t kept = lower ? left : columns - left;
          std::memset(data + (row * columns + (lower ? left : 0)) * size, 0,
                      (columns - kept) * size);
          const int64_t first = (row * columns + (lower ? 0 : left)) * size;
          if (!in_place)
            std::memcpy(data + first, source.data() + first, kept * size);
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
