#include "core/kernels/copy/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "core/kernels/copy/item.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/copy/shuffle.h"
#include "core/kernels/copy/strided_copy.h"
#include "core/kernels/text/collection.h"
#include "core/tensor/strings.h"

namespace tensord::kernels {
namespace {

// Whether a layout of rank 1 or more is best read in row-major order, with
// enough in its last two axes to be worth a call.
bool SuitsRows(const Layout& layout) {
  constexpr int64_t kSmallPlane = 256;
  const int rank = layout.rank();
  const int64_t step = std::abs(layout.strides.back());
  return (rank <= 2 ||
          layout.shape[rank - 2] * layout.shape[rank - 1] >= kSmallPlane) &&
         std::ranges::none_of(layout.strides, [step](int64_t stride) {
           return stride != 0 && std::abs(stride) < step;
         });
}

// CopyRange for such a layout. Chains gather each of their tiles so, and cannot
// afford to set up a StridedCopy for so few elements.
void CopyRows(const Tensor& from, int64_t begin, int64_t count, std::byte* to) {
  const Layout& layout = from.layout();
  const int rank = layout.rank();
  const int64_t size = SizeOf(from.dtype());
  const int64_t width = layout.shape.back();
  const int64_t height = rank > 1 ? layout.shape[rank - 2] : 1;
  const Steps steps = {rank > 1 ? layout.strides[rank - 2] * size : 0,
                       layout.strides.back() * size};
  for (const int64_t end = begin + count; begin < end;) {
    const int64_t columns = std::min(width - begin % width, end - begin);
    const int64_t rows =
        columns < width
            ? 1
            : std::min((end - begin) / width, height - begin / width % height);
    const std::byte* const source =
        from.buffer()->data() + layout.PositionOf(begin) * size;
    const int64_t run = columns * size;
    if (steps.column != size) {
      Shuffle(size, source, steps, to, {run, size}, rows, columns);
    } else if (run <= kLargestItem) {
      Shuffle(run, source, {0, steps.row}, to, {0, run}, 1, rows);
    } else {
      for (int64_t row = 0; row < rows; ++row)
        std::memcpy(to + row * run, source + row * steps.row, run);
    }
    begin += rows * columns;
    to += rows * run;
  }
}

}  // namespace

absl::Status Copy(const Context& context, const Tensor& from,
                  const Tensor& to) {
  if (to.count() == 0) return absl::OkStatus();
  ShareStrings(from, to);
  const StridedCopy copy(to.dtype(), to.shape(), from.data(),
                         from.layout().BroadcastTo(to.shape()).strides,
                         to.mutable_data(), to.strides(),
                         /*streaming=*/to.bytes() >= kStreamingBytes);
  return context.ParallelFor(
      {copy.blocks(), 2 * copy.elements_per_block()},
      [&](int, int64_t begin, int64_t end) { copy.Run(begin, end); });
}

void CopyRange(const Tensor& from, int64_t begin, int64_t count, void* to) {
  if (count == 0) return;
  const int64_t size = SizeOf(from.dtype());
  if (from.contiguous()) {
    std::memcpy(to, from.data() + begin * size, count * size);
    return;
  }
  if (SuitsRows(from.layout()))
    return CopyRows(from, begin, count, static_cast<std::byte*>(to));
  const Layout source = from.layout().Coalesced();
  const Layout target = Layout::RowMajor(source.shape);
  // The range is a series of boxes: each has as many whole trailing axes as
  // fit.
  for (int64_t done = 0; done < count;) {
    const int64_t at = begin + done;
    int axis = 0;
    while (at % target.strides[axis] != 0 ||
           target.strides[axis] > count - done)
      ++axis;
    const int64_t slab = target.strides[axis];
    Shape box(source.shape.begin() + axis, source.shape.end());
    box[0] = std::min(box[0] - at / slab % box[0], (count - done) / slab);
    const StridedCopy copy(from.dtype(), box,
                           from.buffer()->data() + source.PositionOf(at) * size,
                           ShapeView(source.strides).subspan(axis),
                           static_cast<std::byte*>(to) + done * size,
                           ShapeView(target.strides).subspan(axis),
                           /*streaming=*/false);
    copy.Run(0, copy.blocks());
    done += box[0] * slab;
  }
}

absl::StatusOr<Tensor> Clone(const Context& context, const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(
      Tensor clone, Tensor::Allocate(context, tensor.dtype(), tensor.shape()));
  ABSL_RETURN_IF_ERROR(Copy(context, tensor, clone));
  return clone;
}

absl::StatusOr<Tensor> Contiguous(const Context& context, Tensor tensor) {
  if (tensor.contiguous()) return tensor;
  return Clone(context, tensor);
}

absl::StatusOr<Tensor> Writable(const Context& context, Tensor tensor) {
  if (tensor.contiguous() && tensor.writable()) return tensor;
  return Clone(context, tensor);
}

absl::StatusOr<Tensor> Reshape(const Context& context, const Tensor& tensor,
                               ShapeView shape) {
  if (std::optional<Layout> layout = tensor.layout().Reshaped(shape)) {
    return tensor.View(*std::move(layout));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor clone, Clone(context, tensor));
  return clone.View(Layout::RowMajor(shape));
}

absl::StatusOr<Tensor> Full(const Context& context, Dtype dtype,
                            ShapeView shape, const Scalar& value) {
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(context, dtype, shape));
  Opaque<16> element;
  value.Write(dtype, &element);
  std::byte* data = tensor.mutable_data();
  const int64_t size = SizeOf(dtype);
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {tensor.count()}, [&](int, int64_t begin, int64_t end) {
        Splat(&element, size, end - begin, data + begin * size);
      }));
  return tensor;
}

bool IsSmallPartOf(const Buffer& buffer, int64_t bytes) {
  // A quarter, so that a tensor that grows and shrinks by turns is seldom
  // copied.
  return std::max(bytes, Buffer::kAlignment) < buffer.size() / 4;
}

absl::StatusOr<Tensor> Compact(const Context& context, Tensor tensor) {
  const Tensor distinct = tensor.View(tensor.layout().Unbroadcast());
  const bool spare_text = HoldsSpareText(distinct);
  if (!spare_text && !IsSmallPartOf(*tensor.buffer(), distinct.bytes())) {
    return tensor;
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor clone, Clone(context, distinct));
  if (spare_text) ABSL_RETURN_IF_ERROR(DropSpareText(context, clone));
  return clone.View(clone.layout().BroadcastTo(tensor.shape()));
}

}  // namespace tensord::kernels
