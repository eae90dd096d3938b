#include "core/kernels/reduce/moments.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <utility>

#include "core/kernels/elementwise/chain.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/matmul/gemm.h"
#include "core/kernels/reduce/conditioning.h"
#include "core/kernels/reduce/extents.h"
#include "core/kernels/reduce/folds.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::kernels {
namespace {

int64_t SliceSize(const Expression& x, const Axes& axes) {
  int64_t size = 1;
  for (const int axis : axes) size *= x.shape()[axis];
  return size;
}

// Bools of `shape`, true where holds(row-major position); nothing if none is.
template <typename Predicate>
absl::StatusOr<std::optional<Tensor>> Mark(const Context& context,
                                           ShapeView shape, Predicate holds) {
  const Work work = {CountOf(shape)};
  std::atomic<bool> any = false;
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(work, [&](int, int64_t begin, int64_t end) {
        int64_t count = 0;
        for (int64_t i = begin; i < end; ++i) count += holds(i);
        if (count > 0) any = true;
      }));
  if (!any) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(Tensor marks,
                        Tensor::Allocate(context, Dtype::kBool, shape));
  bool* const out = marks.mutable_data<bool>();
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(work, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) out[i] = holds(i);
      }));
  return marks;
}

// The extreme (kMin or kMax) of each marked slice, and 1 for the others. Rows
// that are not marked are not read: a few rows of zeros in a large matrix are
// common, and must not cost a second pass over it.
template <typename T>
absl::StatusOr<Tensor> MarkedExtremes(const Context& context, Fold fold,
                                      const Expression& x, const Axes& axes,
                                      const Tensor& marks) {
  const Axes reading = ReadingOrder(x);
  const Extents extents(x.shape(), reading, axes);
  constexpr int64_t kLongestRow =
      kTile * kTile;  // For one thread, in two rounds.
  if (extents.inner > 1 || extents.along > kLongestRow ||
      !std::ranges::is_sorted(reading)) {
    ABSL_ASSIGN_OR_RETURN(Tensor all, Reduce(context, fold, x, axes));
    return Evaluate(context, Call("where", {marks, std::move(all), 1}));
  }
  ABSL_ASSIGN_OR_RETURN(const Chain chain,
                        Chain::Compile(context, x, extents.order));
  ABSL_ASSIGN_OR_RETURN(Tensor extremes,
                        Tensor::Allocate(context, x.dtype(), marks.shape()));
  T* const out = extremes.mutable_data<T>();
  const bool* const marked = marks.data<bool>();
  const auto fold_rows = FoldLoopsFor(fold, x.dtype()).rows;
  ABSL_RETURN_IF_ERROR(chain.ParallelFor(
      context, {extents.outer, extents.along * chain.cost()},
      CeilDivide(extents.along, kTile) * sizeof(T),
      [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
        for (int64_t row = first; row < last; ++row) {
          out[row] = 1;
          if (!marked[row]) continue;
          const int64_t end = (row + 1) * extents.along;
          int64_t tiles = 0;
          for (int64_t at = row * extents.along; at < end; at += kTile) {
            const int64_t count = std::min(kTile, end - at);
            fold_rows(cursor.Peek(at, count, end), 1, count,
                      cursor.spare() + tiles++ * sizeof(T));
          }
          fold_rows({cursor.spare()}, 1, tiles, out + row);
        }
      }));
  return extremes;
}

template <typename T>
T UnitFor(T extreme, double power) {
  if (power == 2) return UnitForSquares(extreme);
  // Any other number than 1 has a power that is out of range.
  return extreme > 0 && std::isfinite(extreme) ? extreme : 1;
}

// The units in which to sum again, given the `sums` that were made without.
template <typename T>
absl::StatusOr<Units> UnitsAs(const Context& context, const Expression& x,
                              double power, const Axes& axes,
                              const Tensor& sums) {
  const auto count = static_cast<T>(SliceSize(x, axes));
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<Tensor> marks,
      Mark(context, sums.shape(), [count, sum = sums.data<T>()](int64_t i) {
        return !InRange(sum[i], count);
      }));
  if (!marks) return Units{};
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sizes,
      MarkedExtremes<T>(context, power > 0 ? Fold::kMax : Fold::kMin,
                        Call("abs", {x}), axes, *marks));
  T* const size = sizes.mutable_data<T>();
  std::atomic<bool> any = false;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {sizes.count(), 2}, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          size[i] = UnitFor(size[i], power);
          if (size[i] != 1 && !any) any = true;
        }
      }));
  return any ? Units{sizes} : Units{};
}

absl::StatusOr<Units> UnitsFor(const Context& context, const Expression& x,
                               double power, const Axes& axes,
                               const Tensor& sums) {
  if (CountOf(x.shape()) == 0) return Units{};
  return VisitComputeDtype(sums.dtype(), [&]<typename T>() {
    return UnitsAs<T>(context, x, power, axes, sums);
  });
}

Expression Powers(const Expression& x, double power, const Units& units) {
  if (power != 2) {
    const Expression magnitudes = units.Divide(Call("abs", {x}));
    return power == 1 ? magnitudes : Call("pow", {magnitudes, power});
  }
  if (!IsComplex(x.dtype())) return Call("square", {units.Divide(x)});
  return Powers(Call("real", {x}), 2, units) +
         Powers(Call("imag", {x}), 2, units);
}

}  // namespace

absl::StatusOr<Tensor> MeanOver(const Context& context, Expression x,
                                const Axes& axes) {
  ABSL_RETURN_IF_ERROR(x.status());
  const auto count = static_cast<double>(SliceSize(x, axes));
  ABSL_ASSIGN_OR_RETURN(Tensor sum,
                        Reduce(context, Fold::kSum, std::move(x), axes));
  return Evaluate(context, Expression(std::move(sum)) / count);
}

Expression Units::Divide(Expression x) const {
  return sizes ? std::move(x) / *sizes : std::move(x);
}

Expression Units::Multiply(Expression x) const {
  return sizes ? std::move(x) * *sizes : std::move(x);
}

absl::StatusOr<PowerSums> SumPowers(const Context& context, const Expression& x,
                                    double power, const Axes& axes) {
  const auto sum = [&](const Units& units) {
    return Reduce(context, Fold::kSum, Powers(x, power, units), axes);
  };
  PowerSums result;
  ABSL_ASSIGN_OR_RETURN(result.sums, sum({}));
  ABSL_ASSIGN_OR_RETURN(result.units,
                        UnitsFor(context, x, power, axes, result.sums));
  if (result.units.sizes) {
    ABSL_ASSIGN_OR_RETURN(result.sums, sum(result.units));
  }
  return result;
}

absl::StatusOr<Spread> SpreadOf(const Context& context, const Expression& x,
                                const Axes& axes, double most_offset) {
  Spread spread;
  const auto deviate = [&](Expression deviations) -> absl::Status {
    spread.deviations = std::move(deviations);
    ABSL_ASSIGN_OR_RETURN(
        spread.squares,
        Reduce(context, Fold::kSum, Call("square", {spread.deviations}), axes));
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(Tensor mean, MeanOver(context, x, axes));
  ABSL_RETURN_IF_ERROR(deviate(x - mean));

  ABSL_ASSIGN_OR_RETURN(spread.units,
                        UnitsFor(context, x, 2, axes, spread.squares));
  if (spread.units.sizes) {
    const Expression scaled = spread.units.Divide(x);
    ABSL_ASSIGN_OR_RETURN(mean, MeanOver(context, scaled, axes));
    ABSL_RETURN_IF_ERROR(deviate(scaled - mean));
  }

  const auto share = 1 / static_cast<double>(SliceSize(x, axes));
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<Tensor> marks,
      VisitComputeDtype(x.dtype(), [&]<typename T>() {
        return Mark(context, mean.shape(),
                    [=, means = mean.data<T>(),
                     squares = spread.squares.data<T>()](int64_t i) {
                      return Cancels(means[i],
                                     squares[i] * static_cast<T>(share),
                                     most_offset);
                    });
      }));
  if (!marks) return spread;
  // In f64 equal deviations sum exactly, so that equal elements end as zeros.
  ABSL_ASSIGN_OR_RETURN(
      const Tensor rest,
      MeanOver(context, Cast(spread.deviations, Dtype::kF64), axes));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor correction,
      Evaluate(context, Call("where", {*marks, Cast(rest, x.dtype()), 0})));
  ABSL_RETURN_IF_ERROR(deviate(spread.deviations - correction));
  return spread;
}

}  // namespace tensord::kernels
