// Softmax and the norms. Each takes and gives f32 or f64, and may take over the
// buffer of a tensor that nothing else holds.

#ifndef TENSORD_CORE_KERNELS_NN_NORMALIZE_H_
#define TENSORD_CORE_KERNELS_NN_NORMALIZE_H_

#include "core/kernels/elementwise/expression.h"
#include "core/kernels/reduce/moments.h"

namespace tensord::kernels {

absl::StatusOr<Tensor> Softmax(const Context& context, Tensor x, int axis,
                               bool logarithm);

// Which elements are standardised together, and how.
struct Standardization {
  Axes axes;
  bool centred = true;  // Whether their mean is subtracted.
  double eps = 0;
};

// x is standardised by deviations * scale, where the deviations from the mean
// are in `units`. The scale keeps the axes, with extent 1.
struct Moments {
  Expression deviations;
  Expression scale;
  Units units;
};

absl::StatusOr<Moments> MomentsOf(const Context& context, const Tensor& x,
                                  const Standardization& how);

// x standardised, times `weight`, plus `bias`, which broadcast to it.
absl::StatusOr<Tensor> Standardize(const Context& context, Tensor x,
                                   const Standardization& how,
                                   const Tensor& weight, const Tensor& bias);

// `x` summed over the axes along which `shape` broadcasts to it.
absl::StatusOr<Tensor> SumTo(const Context& context, Expression x,
                             ShapeView shape);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_NORMALIZE_H_
