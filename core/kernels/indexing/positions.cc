#include "core/kernels/indexing/positions.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/runtime/rounding.h"
#include "hwy/highway.h"

namespace tensord::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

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

// Bit i says whether bytes[i] is 1, for 64 bytes.
uint64_t BitsOf(const uint8_t* bytes) {
  const hn::Full128<uint8_t> d;
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 16) {
    const auto ones = hn::Eq(hn::LoadU(d, bytes + i), hn::Set(d, 1));
    bits |= hn::BitsFromMask(d, ones) << i;
  }
  return bits;
}

// Writes the numbers of the `count` bytes in [number, end) that are 1.
void ListOnes(const uint8_t* bytes, int64_t number, int64_t end, int64_t count,
              int64_t* out) {
  // Writing a few too many, for the next word to overwrite, saves most of the
  // branches that could not be predicted.
  constexpr int kAtOnce = 4;
  constexpr uint64_t kLastBit = uint64_t{1} << 63;
  int64_t* const full = out + count;
  for (; number + 64 <= end && out < full; number += 64) {
    uint64_t bits = BitsOf(bytes + number);
    int64_t* const next = out + std::popcount(bits);
    if (full - next < kAtOnce) {
      for (; bits != 0; bits &= bits - 1)
        *out++ = number + std::countr_zero(bits);
      continue;
    }
    do {
      for (int i = 0; i < kAtOnce; ++i, bits &= bits - 1)
        out[i] = number + std::countr_zero(bits | kLastBit);
      out += kAtOnce;
    } while (out < next);
    out = next;
  }
  for (; out < full; ++number) {
    if (bytes[number]) *out++ = number;
  }
}

// Sets indices[axis][i] to the index of the element numbers[i] of a tensor of
// `shape`, for each i in [begin, end). The numbers ascend, so only a new row
// needs divisions.
void Unravel(const int64_t* numbers, int64_t begin, int64_t end,
             ShapeView shape, absl::Span<int64_t* const> indices) {
  const int64_t width = shape.back();
  int64_t* const columns = indices.back();
  while (begin < end) {
    int64_t row = numbers[begin] / width;
    const int64_t first = row * width;
    int64_t stop = begin;
    for (; stop < end && numbers[stop] - first < width; ++stop)
      columns[stop] = numbers[stop] - first;
    for (int axis = shape.size() - 2; axis > 0; row /= shape[axis--])
      std::fill(indices[axis] + begin, indices[axis] + stop, row % shape[axis]);
    std::fill(indices[0] + begin, indices[0] + stop, row);
    begin = stop;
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
          ListOnes(bytes, block * kMaskBlock,
                   std::min(count, (block + 1) * kMaskBlock),
                   starts[block + 1] - starts[block], out + starts[block]);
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
  if (tensor.rank() == 1) return Tensors{numbers};
  Tensors indices(tensor.rank());
  absl::InlinedVector<int64_t*, 4> out;
  for (Tensor& along : indices) {
    ABSL_ASSIGN_OR_RETURN(
        along, Tensor::Allocate(context, Dtype::kI64, numbers.shape()));
    out.push_back(along.mutable_data<int64_t>());
  }
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {numbers.count(), 2 * tensor.rank()},
      [&](int, int64_t begin, int64_t end) {
        Unravel(numbers.data<int64_t>(), begin, end, tensor.shape(), out);
      }));
  return indices;
}

}  // namespace tensord::kernels
