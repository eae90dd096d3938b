#include "core/kernels/indexing/positions.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

constexpr int64_t kMaskBlock = 1 << 14;

// `index` counted from the start. If it is out of range, so is the result.
template <typename T>
uint64_t FromStart(T index, int64_t extent) {
  if constexpr (std::is_signed_v<T>) {
    return int64_t{index} + (index < 0 ? extent : 0);
  } else {
    return index;
  }
}

template <typename T>
absl::Status Locate(const Context& context, const Tensor& indices,
                    const IndexedAxis& axis, int64_t* out) {
  const T* const in = indices.data<T>();
  std::atomic<bool> valid = true;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {indices.count(), 2}, [&](int, int64_t begin, int64_t end) {
        const uint64_t extent = axis.extent;
        const uint64_t stride = axis.stride;
        uint64_t highest = 0;
        for (int64_t i = begin; i < end; ++i) {
          const uint64_t index = FromStart(in[i], extent);
          highest = std::max(highest, index);
          out[i] = index * stride;
        }
        if (begin < end && highest >= extent) valid = false;
      }));
  if (valid) return absl::OkStatus();
  int64_t first = 0;
  while (FromStart(in[first], axis.extent) < axis.extent) ++first;
  return IndexOutOfRange(indices.At(first), axis);
}

// Whether row-major indices are their own positions, and need not be copied.
absl::StatusOr<bool> ArePositions(const Context& context, const Tensor& indices,
                                  const IndexedAxis& axis) {
  if (indices.dtype() != Dtype::kI64 || indices.layout().offset != 0 ||
      axis.stride != 1) {
    return false;
  }
  const auto* const in = indices.data<uint64_t>();
  std::atomic<bool> within = true;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {indices.count()}, [&](int, int64_t begin, int64_t end) {
        // Signs, unlike 64-bit comparisons, vectorise on every CPU.
        const uint64_t last = axis.extent - 1;
        uint64_t signs = 0;
        for (int64_t i = begin; i < end; ++i) signs |= in[i] | (last - in[i]);
        if (static_cast<int64_t>(signs) < 0) within = false;
      }));
  return within.load();
}

// Writes the numbers, from `number` on, of the next `count` bytes that are 1.
void ListOnes(const uint8_t* bytes, int64_t number, int64_t count,
              int64_t* out) {
  int64_t found = 0;
  // While eight are still to come, so are eight bytes and eight free slots.
  for (; found + 8 <= count; number += 8) {
    uint64_t word;
    std::memcpy(&word, bytes + number, 8);
    if (word == 0) continue;
    for (int i = 0; i < 8; ++i) {
      out[found] = number + i;
      found += bytes[number + i];
    }
  }
  for (; found < count; ++number) {
    if (bytes[number]) out[found++] = number;
  }
}

}  // namespace

absl::Status IndexOutOfRange(const Scalar& index, const IndexedAxis& axis) {
  return Error(Reason::kIndexOutOfRange, "index ", index.Text(),
               " is out of range for axis ", axis.number, " of extent ",
               axis.extent);
}

absl::StatusOr<Tensor> PositionsAlong(const Context& context,
                                      const Tensor& indices,
                                      const IndexedAxis& axis) {
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, Contiguous(context, indices));
  ABSL_ASSIGN_OR_RETURN(const bool same, ArePositions(context, dense, axis));
  if (same) return dense.View(Layout::RowMajor(dense.shape()));
  ABSL_ASSIGN_OR_RETURN(Tensor positions,
                        Tensor::Allocate(context, Dtype::kI64, dense.shape()));
  ABSL_RETURN_IF_ERROR(VisitDtype(dense.dtype(), [&]<typename T>() {
    if constexpr (IsInteger(kDtypeOf<T>)) {
      return Locate<T>(context, dense, axis, positions.mutable_data<int64_t>());
    } else {
      return Error(Reason::kInternal, "the indices are not integers");
    }
  }));
  return positions;
}

absl::StatusOr<Tensor> FlatNonzero(const Context& context,
                                   const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(Tensor mask, AsDtype(context, tensor, Dtype::kBool));
  ABSL_ASSIGN_OR_RETURN(mask, Contiguous(context, std::move(mask)));
  const auto* const bytes = mask.data<uint8_t>();
  const int64_t count = mask.count();
  const Work blocks = {CeilDivide(count, kMaskBlock), kMaskBlock};

  // Where the numbers of each block start in the result.
  ABSL_ASSIGN_OR_RETURN(const auto scratch,
                        context.Allocate((blocks.count + 1) * sizeof(int64_t)));
  auto* const starts = scratch->as<int64_t>();
  starts[0] = 0;
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(blocks, [&](int, int64_t begin, int64_t end) {
        for (int64_t block = begin; block < end; ++block) {
          starts[block + 1] = std::accumulate(
              bytes + block * kMaskBlock,
              bytes + std::min(count, (block + 1) * kMaskBlock), uint16_t{0});
        }
      }));
  std::partial_sum(starts, starts + blocks.count + 1, starts);

  ABSL_ASSIGN_OR_RETURN(
      Tensor numbers,
      Tensor::Allocate(context, Dtype::kI64, {starts[blocks.count]}));
  auto* const out = numbers.mutable_data<int64_t>();
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(blocks, [&](int, int64_t begin, int64_t end) {
        for (int64_t block = begin; block < end; ++block) {
          ListOnes(bytes, block * kMaskBlock, starts[block + 1] - starts[block],
                   out + starts[block]);
        }
      }));
  return numbers;
}

absl::StatusOr<Tensor> PositionsIn(const Context& context, const Layout& layout,
                                   Tensor numbers) {
  if (numbers.count() == 0 || (layout.contiguous() && layout.offset == 0)) {
    return numbers;
  }
  const Layout simple = layout.Coalesced();
  ABSL_ASSIGN_OR_RETURN(Tensor positions,
                        Writable(context, std::move(numbers)));
  auto* const values = positions.mutable_data<int64_t>();
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor({positions.count(), 8 * simple.rank()},
                          [&](int, int64_t begin, int64_t end) {
                            for (int64_t i = begin; i < end; ++i) {
                              values[i] = simple.PositionOf(values[i]);
                            }
                          }));
  return positions;
}

absl::StatusOr<Tensors> Nonzero(const Context& context, const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(const Tensor numbers, FlatNonzero(context, tensor));
  Tensors indices;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    // Under these strides, an element's position is its index along `axis`.
    Layout layout = {tensor.shape(), Shape(tensor.rank(), 0)};
    layout.strides[axis] = 1;
    ABSL_ASSIGN_OR_RETURN(indices.emplace_back(),
                          PositionsIn(context, layout, numbers));
  }
  return indices;
}

}  // namespace tensord::kernels
