// Means and sums of powers over some axes, from which the variances and the
// norms are made. The elements that one sum takes in are a slice.
//
// Each sum is first made in the plain way, and shows whether that was enough.
// If its powers overflowed or vanished, the slice is measured again in a unit
// near its own size. If the rounding of its mean is large beside its spread,
// the rest of the mean is subtracted too. Neither changes a bit of another
// slice's result.
//
// Inputs are f32 or f64, and results keep the axes, with extent 1.

#ifndef TENSORD_CORE_KERNELS_REDUCE_MOMENTS_H_
#define TENSORD_CORE_KERNELS_REDUCE_MOMENTS_H_

#include <optional>

#include "core/kernels/elementwise/expression.h"

namespace tensord::kernels {

absl::StatusOr<Tensor> MeanOver(const Context& context, Expression x,
                                const Axes& axes);

// The unit in which each slice is measured.
struct Units {
  // Into these units, and back.
  Expression Divide(Expression x) const;
  Expression Multiply(Expression x) const;

  std::optional<Tensor> sizes;  // Absent if all are 1.
};

struct PowerSums {
  Tensor sums;
  Units units;
};

// The sums of |x / unit| ^ power, which is finite and not 0. x may be complex.
absl::StatusOr<PowerSums> SumPowers(const Context& context, const Expression& x,
                                    double power, const Axes& axes);

struct Spread {
  Expression deviations;  // (x - mean) / unit
  Tensor squares;         // Their sums.
  Units units;
};

// `most_offset` is as in conditioning.h.
absl::StatusOr<Spread> SpreadOf(const Context& context, const Expression& x,
                                const Axes& axes, double most_offset);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_MOMENTS_H_
