// The vector is cut into parts, each with totals of its own, and those are then
// added in order.

#include "core/kernels/reduce/bin_count.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::kernels {
namespace {

constexpr int64_t kShortestPart = 1 << 16;
constexpr int64_t kBetweenChecks = 1 << 18;

absl::StatusOr<int64_t> LengthFor(const Context& context, const Tensor& bins,
                                  int64_t min_length) {
  if (bins.count() == 0) return min_length;
  // Read as unsigned, a negative number is the largest: one pass finds both.
  const Tensor bits(
      VisitUnsigned(bins.dtype(), []<typename T>() { return kDtypeOf<T>; }),
      bins.layout().Unbroadcast(), bins.buffer());
  ABSL_ASSIGN_OR_RETURN(const Tensor most,
                        Reduce(context, Fold::kMax, bits, {0}));
  const auto largest = most.At(0).As<uint64_t>();
  if (largest > IntegerLimitsOf(bins.dtype()).highest) {
    return Error(Reason::kInvalidArgument,
                 "the elements must not be negative, but one is ",
                 Scalar::Read(bins.dtype(), most.data()).Text());
  }
  // No tensor is as long as that, and the allocation says so.
  constexpr uint64_t kTooLong = std::numeric_limits<int64_t>::max() - 1;
  return std::max<int64_t>(min_length, std::min(largest, kTooLong) + 1);
}

template <typename Bin, typename Total, typename Weight>
void AddRange(const Tensor& bins, int64_t begin, int64_t end, Weight weight,
              Total* totals) {
  const Bin* const bin = bins.data<Bin>();
  const int64_t stride = bins.strides()[0];
#pragma unroll 4
  for (int64_t i = begin; i < end; ++i) totals[bin[i * stride]] += weight(i);
}

// Limits on the parts, each of whose totals must be cleared and added up.
struct Parting {
  int64_t most;
  int64_t elements_per_bin;  // The fewest in a part.
};

// For each bin, the sum of weight(i) over its elements i.
template <typename Weight>
absl::StatusOr<Tensor> Totals(const Context& context, const Tensor& bins,
                              int64_t min_length, Parting parting,
                              Weight weight) {
  using Total = decltype(weight(0));
  ABSL_ASSIGN_OR_RETURN(const int64_t length,
                        LengthFor(context, bins, min_length));
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Full(context, kDtypeOf<Total>, {length}, Scalar(0)));
  const int64_t count = bins.count();
  const int64_t parts = std::clamp<int64_t>(
      count / std::max(kShortestPart, parting.elements_per_bin * length), 1,
      parting.most);
  // The first part adds to the result. The others keep clear of each other's
  // cache lines.
  const int64_t pitch = length + Buffer::kAlignment;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor others,
      Full(context, kDtypeOf<Total>, {parts - 1, pitch}, Scalar(0)));
  Total* const first_totals = result.mutable_data<Total>();
  Total* const other_totals = others.mutable_data<Total>();

  const auto add = VisitUnsigned(bins.dtype(), []<typename Bin>() {
    return &AddRange<Bin, Total, Weight>;
  });
  const int64_t span = count / parts;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {parts, span * kJumpCost}, [&](int, int64_t first, int64_t last) {
        for (int64_t part = first; part < last; ++part) {
          const int64_t end = part + 1 == parts ? count : (part + 1) * span;
          for (int64_t begin = part * span;
               begin < end && context.CheckCancelled().ok();
               begin += kBetweenChecks) {
            add(bins, begin, std::min(begin + kBetweenChecks, end), weight,
                part == 0 ? first_totals : other_totals + (part - 1) * pitch);
          }
        }
      }));
  if (parts == 1) return result;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {length, parts}, [&](int, int64_t begin, int64_t end) {
        for (int64_t other = 0; other + 1 < parts; ++other) {
          for (int64_t i = begin; i < end; ++i)
            first_totals[i] += other_totals[other * pitch + i];
        }
      }));
  return result;
}

template <typename T>
auto WeightsIn(const Tensor& vector) {
  return [data = vector.data<T>(), stride = vector.strides()[0]](
             int64_t i) -> double { return data[i * stride]; };
}

}  // namespace

absl::StatusOr<Tensor> BinCount(const Context& context, const Tensor& bins,
                                int64_t min_length) {
  // Counts add up to the same however they are parted.
  return Totals(context, bins, min_length, {context.pool().threads(), 4},
                [](int64_t) -> int64_t { return 1; });
}

absl::StatusOr<Tensor> BinSum(const Context& context, const Tensor& bins,
                              const Tensor& weights, int64_t min_length) {
  // Sums round, so they are parted for many threads, however few there are.
  constexpr Parting kParting = {64, 16};
  if (weights.dtype() == Dtype::kF32) {
    return Totals(context, bins, min_length, kParting,
                  WeightsIn<float>(weights));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor wide,
                        AsDtype(context, weights, Dtype::kF64));
  return Totals(context, bins, min_length, kParting, WeightsIn<double>(wide));
}

}  // namespace tensord::kernels
