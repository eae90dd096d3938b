// Discrete Fourier transforms, and the order and values of their frequencies.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/kernels/copy/arrange.h"
#include "core/kernels/fft/fourier.h"
#include "core/ops/families.h"

namespace tensord::ops {
namespace {

using Op = v1::Fft;

// A transform's cost per element, at a typical length.
constexpr int64_t kTransformCost = 64;

struct Variant {
  kernels::Transform::Form
      form;  // Along the last of the axes; the others are complex.
  bool inverse;
  bool many_axes;
};

absl::StatusOr<Variant> VariantOf(Op::Function function) {
  using enum kernels::Transform::Form;
  // clang-format off
  switch (function) {
    case Op::FUNCTION_FFT:    return Variant{kComplex,  false, false};
    case Op::FUNCTION_IFFT:   return Variant{kComplex,  true,  false};
    case Op::FUNCTION_RFFT:   return Variant{kFromReal, false, false};
    case Op::FUNCTION_IRFFT:  return Variant{kToReal,   true,  false};
    case Op::FUNCTION_HFFT:   return Variant{kToReal,   false, false};
    case Op::FUNCTION_IHFFT:  return Variant{kFromReal, true,  false};
    case Op::FUNCTION_FFTN:   return Variant{kComplex,  false, true};
    case Op::FUNCTION_IFFTN:  return Variant{kComplex,  true,  true};
    case Op::FUNCTION_RFFTN:  return Variant{kFromReal, false, true};
    case Op::FUNCTION_IRFFTN: return Variant{kToReal,   true,  true};
    default:                  return UnknownEnumValue("function", function);
  }
  // clang-format on
}

// The axes to transform, with their lengths if the op gives them.
struct Signal {
  Axes axes;
  Shape lengths;
};

absl::StatusOr<Signal> AlongOneAxis(const Op& op, const Inputs& inputs) {
  if (op.has_axes() || !op.s().empty()) {
    return Error(Reason::kInvalidArgument,
                 "a transform along one axis takes n and axis, not s or axes");
  }
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.has_axis() ? op.axis() : -1, inputs[0].rank()));
  if (!op.has_n()) return Signal{{axis}};
  ABSL_ASSIGN_OR_RETURN(const int64_t n, inputs.Resolve(op.n()));
  return Signal{{axis}, {n}};
}

absl::StatusOr<Signal> AlongManyAxes(const Op& op, const Inputs& inputs) {
  if (op.has_axis() || op.has_n()) {
    return Error(Reason::kInvalidArgument,
                 "a transform along several axes takes s and axes, not n or "
                 "axis");
  }
  Signal signal;
  auto& [axes, lengths] = signal;
  ABSL_ASSIGN_OR_RETURN(axes,
                        AxesOrAll(op.has_axes(), op.axes(), inputs[0].rank()));
  ABSL_ASSIGN_OR_RETURN(lengths, inputs.Resolve(op.s()));
  if (lengths.empty()) return signal;
  if (!op.has_axes() && lengths.size() < axes.size()) {
    axes.erase(axes.begin(), axes.end() - lengths.size());
  }
  if (lengths.size() != axes.size()) {
    return Error(Reason::kInvalidArgument, "s has ", lengths.size(),
                 " lengths for ", axes.size(), " axes");
  }
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (lengths[i] == -1) lengths[i] = inputs[0].shape[axes[i]];
  }
  return signal;
}

double ScaleOf(Op::Norm norm, bool inverse, int64_t length) {
  if (norm == Op::NORM_ORTHO) return 1 / std::sqrt(length);
  return (norm == Op::NORM_FORWARD) != inverse ? 1.0 / length : 1.0;
}

// A transform for each axis, in the order in which they run.
absl::StatusOr<std::vector<kernels::Transform>> TransformsOf(
    const Op& op, const Variant& variant, const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Signal signal, variant.many_axes
                                                 ? AlongManyAxes(op, inputs)
                                                 : AlongOneAxis(op, inputs));
  if (signal.axes.empty() && variant.form != kernels::Transform::kComplex) {
    return Error(Reason::kInvalidArgument,
                 "a real transform needs at least one axis");
  }
  std::vector<kernels::Transform> transforms;
  for (int i = 0; i < std::ssize(signal.axes); ++i) {
    const int axis = signal.axes[i];
    const kernels::Transform::Form form = axis == signal.axes.back()
                                              ? variant.form
                                              : kernels::Transform::kComplex;
    const int64_t extent = inputs[0].shape[axis];
    const int64_t implied =
        form == kernels::Transform::kToReal ? 2 * (extent - 1) : extent;
    const int64_t length = signal.lengths.empty() ? implied : signal.lengths[i];
    if (length < 1) {
      return Error(Reason::kInvalidArgument, "the length along axis ", axis,
                   " must be at least 1, not ", length, ": ",
                   inputs.Describe());
    }
    transforms.push_back({form, axis, length, variant.inverse,
                          ScaleOf(op.norm(), variant.inverse, length)});
  }
  if (variant.form != kernels::Transform::kToReal) absl::c_reverse(transforms);
  return transforms;
}

absl::StatusOr<Tensor> RunTransforms(
    const Context& context, Tensor x,
    const std::vector<kernels::Transform>& transforms, Dtype precision) {
  if (transforms.empty()) {
    return Evaluate(context,
                    Cast(std::move(x), Promote(precision, Dtype::kC64)));
  }
  // What a later transform would cut off, an earlier one need not compute.
  for (const kernels::Transform& transform : transforms) {
    const int64_t extent =
        std::min(x.shape()[transform.axis], transform.input_extent());
    x = x.View(x.layout().Sliced(transform.axis, 0, extent));
  }
  for (const kernels::Transform& transform : transforms) {
    ABSL_ASSIGN_OR_RETURN(
        x, kernels::Fourier(context, std::move(x), transform, precision));
  }
  return x;
}

// Element j is j steps, or j - n steps from `negative` on.
absl::Status FillFrequencies(const Context& context, const Tensor& result,
                             int64_t n, int64_t negative, double step) {
  auto* const out = result.mutable_data<double>();
  return context.ParallelFor({result.count()},
                             [&](int, int64_t begin, int64_t end) {
                               for (int64_t j = begin; j < end; ++j) {
                                 out[j] = (j < negative ? j : j - n) * step;
                               }
                             });
}

absl::StatusOr<CheckedOp> CheckFft(const Op& op, const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Variant variant, VariantOf(op.function()));
  if (!Op::Norm_IsValid(op.norm())) return UnknownEnumValue("norm", op.norm());
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  const TensorType& x = inputs[0];
  if (variant.form == kernels::Transform::kFromReal && IsComplex(x.dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "the input must be real: ", inputs.Describe());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<kernels::Transform> transforms,
                        TransformsOf(op, variant, inputs));
  const Dtype precision = RealDtype(ComputeDtype(MeanDtype(x.dtype)));
  TensorType result{variant.form == kernels::Transform::kToReal
                        ? precision
                        : Promote(precision, Dtype::kC64),
                    x.shape};
  for (const kernels::Transform& transform : transforms) {
    result.shape[transform.axis] = transform.result_extent();
  }
  ABSL_RETURN_IF_ERROR(Validate(result.shape));
  return CheckedOp{
      {result},
      Kernel([=](const Context& context, absl::Span<Tensor> in) {
        return OneResult(
            RunTransforms(context, std::move(in[0]), transforms, precision));
      }),
      SaturatingMultiply(result.count(),
                         kTransformCost * (std::ssize(transforms) + 1))};
}

bool BatchFft(const Op& op, const Batch& batch) {
  if (VariantOf(op.function())->many_axes)
    return op.has_axes() && batch.Spares(op.axes().values());
  return BatchAlongAxis<Op, -1>(op, batch);
}

absl::StatusOr<CheckedOp> CheckShift(const v1::FftShift& op,
                                     const Inputs& inputs, bool inverse) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Axes axes,
                        AxesOrAll(op.has_axes(), op.axes(), inputs[0].rank()));
  Shape shifts(inputs[0].rank(), 0);
  for (const int axis : axes) {
    const int64_t n = inputs[0].shape[axis];
    if (n > 1) shifts[axis] = inverse ? n - n / 2 : n / 2;
  }
  return CheckedOp{
      {inputs[0]}, Kernel([=](const Context& context, absl::Span<Tensor> in) {
        return OneResult(kernels::Roll(context, std::move(in[0]), shifts));
      })};
}

absl::StatusOr<CheckedOp> CheckFftShift(const v1::FftShift& op,
                                        const Inputs& inputs) {
  return CheckShift(op, inputs, /*inverse=*/false);
}

bool BatchShift(const v1::FftShift& op, const Batch& batch) {
  return op.has_axes() && batch.Spares(op.axes().values());
}

absl::StatusOr<CheckedOp> CheckIfftShift(const v1::FftShift& op,
                                         const Inputs& inputs) {
  return CheckShift(op, inputs, /*inverse=*/true);
}

absl::StatusOr<CheckedOp> CheckFrequencies(const v1::FftFrequencies& op,
                                           const Inputs& inputs, bool real) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(0));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FromProto(op.dtype(), Dtype::kF64));
  if (!IsFloat(dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "frequencies need a real floating-point dtype, not ", dtype);
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t n, inputs.Resolve(op.n()));
  if (n < 1) {
    return Error(Reason::kInvalidArgument, "n must be at least 1, not ", n);
  }
  const int64_t count = real ? n / 2 + 1 : n;
  const int64_t negative = real ? count : n - n / 2;
  const double step = 1 / (n * (op.has_d() ? op.d() : 1));
  return CheckedOp{
      {{dtype, {count}}},
      Kernel([=](const Context& context,
                 absl::Span<Tensor>) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(Tensor result,
                              Tensor::Allocate(context, Dtype::kF64, {count}));
        ABSL_RETURN_IF_ERROR(
            FillFrequencies(context, result, n, negative, step));
        return OneResult(Evaluate(context, Cast(std::move(result), dtype)));
      })};
}

absl::StatusOr<CheckedOp> CheckFftFrequencies(const v1::FftFrequencies& op,
                                              const Inputs& inputs) {
  return CheckFrequencies(op, inputs, /*real=*/false);
}

absl::StatusOr<CheckedOp> CheckRfftFrequencies(const v1::FftFrequencies& op,
                                               const Inputs& inputs) {
  return CheckFrequencies(op, inputs, /*real=*/true);
}

}  // namespace

OpDefs FftOps() {
  return {
      Declare(
          &v1::Step::fft,
          {.signatures = {{Op::FUNCTION_FFT, "fft.fft(x, n, axis, norm)"},
                          {Op::FUNCTION_IFFT, "fft.ifft(x, n, axis, norm)"},
                          {Op::FUNCTION_RFFT, "fft.rfft(x, n, axis, norm)"},
                          {Op::FUNCTION_IRFFT, "fft.irfft(x, n, axis, norm)"},
                          {Op::FUNCTION_HFFT, "fft.hfft(x, n, axis, norm)"},
                          {Op::FUNCTION_IHFFT, "fft.ihfft(x, n, axis, norm)"},
                          {Op::FUNCTION_FFTN, "fft.fftn(x, s, axes, norm)"},
                          {Op::FUNCTION_IFFTN, "fft.ifftn(x, s, axes, norm)"},
                          {Op::FUNCTION_RFFTN, "fft.rfftn(x, s, axes, norm)"},
                          {Op::FUNCTION_IRFFTN,
                           "fft.irfftn(x, s, axes, norm)"}},
           .check = CheckFft,
           .batch = BatchFft}),
      Declare(&v1::Step::fft_shift, {.signatures = {"fft.fftshift(x, axes)"},
                                     .check = CheckFftShift,
                                     .gradient = DifferentiateSelection,
                                     .batch = BatchShift}),
      Declare(&v1::Step::ifft_shift, {.signatures = {"fft.ifftshift(x, axes)"},
                                      .check = CheckIfftShift,
                                      .gradient = DifferentiateSelection,
                                      .batch = BatchShift}),
      Declare(&v1::Step::fft_frequencies,
              {.signatures = {"fft.fftfreq(n, d, dtype)"},
               .check = CheckFftFrequencies}),
      Declare(&v1::Step::rfft_frequencies,
              {.signatures = {"fft.rfftfreq(n, d, dtype)"},
               .check = CheckRfftFrequencies}),
  };
}

}  // namespace tensord::ops
