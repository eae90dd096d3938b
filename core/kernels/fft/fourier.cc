#include "core/kernels/fft/fourier.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/fft/fft_plan.h"
#include "core/kernels/fft/long_lines.h"
#include "core/kernels/fft/panels.h"
#include "core/kernels/simd/target.h"

namespace tensord::kernels {
namespace {

Tensor AxisLast(const Tensor& x, int axis) {
  return x.View(x.layout().Moved(axis, x.rank() - 1));
}

template <typename T>
absl::StatusOr<Tensor> InPanels(const Context& context, const Tensor& x,
                                const Transform& transform,
                                const TensorType& type) {
  context.Explain("fft: Highway ", InstructionSet(), " panels");
  Tensor result;
  if (x.type() == type && x.contiguous() && x.writable()) {
    result = x;
  } else {
    ABSL_ASSIGN_OR_RETURN(result,
                          Tensor::Allocate(context, type.dtype, type.shape));
  }
  ABSL_ASSIGN_OR_RETURN(const auto plan, FftPlan<T>::Make(context, transform));
  ABSL_RETURN_IF_ERROR(TransformLines(context, plan,
                                      AxisLast(x, transform.axis),
                                      AxisLast(result, transform.axis)));
  return result;
}

template <typename T>
absl::StatusOr<Tensor> InFourSteps(const Context& context, const Tensor& x,
                                   const Transform& transform, Dtype dtype) {
  context.Explain("fft: Highway ", InstructionSet(), " four steps");
  const Tensor lines = AxisLast(x, transform.axis);
  Shape shape = lines.shape();
  shape.back() = transform.result_extent();
  ABSL_ASSIGN_OR_RETURN(const Tensor result,
                        Tensor::Allocate(context, dtype, shape));
  ABSL_RETURN_IF_ERROR(
      TransformLongLines<T>(context, transform, lines, result));
  return result.View(result.layout().Moved(x.rank() - 1, transform.axis));
}

template <typename T>
absl::StatusOr<Tensor> FourierOf(const Context& context, const Tensor& x,
                                 const Transform& transform,
                                 const TensorType& type) {
  return transform.points() <= kLongestPanel
             ? InPanels<T>(context, x, transform, type)
             : InFourSteps<T>(context, x, transform, type.dtype);
}

}  // namespace

absl::StatusOr<Tensor> Fourier(const Context& context, Tensor x,
                               const Transform& transform, Dtype precision) {
  const Dtype complex = Promote(precision, Dtype::kC64);
  const bool to_real = transform.form == Transform::kToReal;
  const bool from_real = transform.form == Transform::kFromReal ||
                         (!to_real && !IsComplex(x.dtype()));
  TensorType type{to_real ? precision : complex, x.shape()};
  const int64_t extent =
      std::exchange(type.shape[transform.axis], transform.result_extent());
  if (x.count() == 0) return Full(context, type.dtype, type.shape, Scalar(0));

  x = x.View(x.layout().Sliced(transform.axis, 0,
                               std::min(extent, transform.input_extent())));
  ABSL_ASSIGN_OR_RETURN(
      x, AsDtype(context, std::move(x), from_real ? precision : complex));
  return precision == Dtype::kF32
             ? FourierOf<float>(context, x, transform, type)
             : FourierOf<double>(context, x, transform, type);
}

}  // namespace tensord::kernels
