#include "core/kernels/elementwise/fitting.h"

#include <cmath>
#include <cstdint>
#include <utility>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::kernels {
namespace {

// Whether a finite `part` rounds to an infinity of the real `dtype`.
bool Overflows(double part, Dtype dtype) {
  if (!std::isfinite(part) || std::fabs(part) <= FloatLimitsOf(dtype).highest) {
    return false;
  }
  alignas(double) Opaque<sizeof(double)> element;
  Scalar(part).Write(dtype, &element);
  return std::isinf(Scalar::Read(dtype, &element).As<double>());
}

// Whether CheckUnchanged passes every number of the dtype `from`.
bool AlwaysFits(Dtype from, Dtype to) {
  if (IsInexact(to)) {
    const double highest =
        IsInexact(from) ? FloatLimitsOf(from).highest
                        : static_cast<double>(IntegerLimitsOf(from).highest);
    return highest <= FloatLimitsOf(to).highest &&
           (IsComplex(to) || !IsComplex(from));
  }
  return !IsInexact(from) && Promote(from, to) == to;
}

// True where CheckUnchanged refuses an element of `x`, which became `cast`.
Expression Changed(const Expression& x, const Expression& cast) {
  const auto either = [](const Expression& a, const Expression& b) {
    return Call("logical_or", {a, b});
  };
  if (IsComplex(x.dtype())) {
    const Expression imag = Call("imag", {x});
    if (!IsComplex(cast.dtype())) {
      return either(imag, Changed(Call("real", {x}), cast));
    }
    return either(Changed(Call("real", {x}), Call("real", {cast})),
                  Changed(imag, Call("imag", {cast})));
  }
  if (IsInexact(cast.dtype())) {
    return Call("not_equal", {Call("isinf", {x}), Call("isinf", {cast})});
  }
  Expression differs = Call("not_equal", {x, cast});
  if (!IsFloat(x.dtype()) || SizeOf(cast.dtype()) < 8) return differs;
  // The highest 64-bit integer is compared as the power of two just above it.
  const auto beyond =
      static_cast<double>(IntegerLimitsOf(cast.dtype()).highest);
  return either(differs, Call("greater_equal", {x, beyond}));
}

}  // namespace

absl::Status CheckUnchanged(const Scalar& number, Dtype dtype) {
  const auto refuse = [&](const auto&... why) {
    return Error(Reason::kValueOutOfRange, number.Text(), " does not fit ",
                 dtype, ", which holds ", why...);
  };
  const auto value = number.As<Complex128>();
  if (!IsComplex(dtype) && value.imag() != 0) {
    return refuse("no imaginary part");
  }
  if (IsInexact(dtype)) {
    if (Overflows(value.real(), RealDtype(dtype)) ||
        Overflows(value.imag(), RealDtype(dtype))) {
      return refuse("magnitudes up to ", FloatLimitsOf(dtype).highest);
    }
    return absl::OkStatus();
  }
  const double real = value.real();
  if (dtype == Dtype::kBool) {
    return real == 0 || real == 1 ? absl::OkStatus() : refuse("only 0 and 1");
  }
  if (real != std::trunc(real)) return refuse("only whole numbers");
  return (IsComplex(number.dtype()) ? Scalar(real) : number).CheckFits(dtype);
}

absl::StatusOr<Tensor> Fitted(const Context& context, Tensor tensor,
                              Dtype dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (IsString(tensor.dtype()) || IsString(dtype)) {
    if (tensor.count() == 0) {
      return Tensor::Allocate(context, dtype, tensor.shape());
    }
    return Error(Reason::kDtypeUnsupported,
                 "strings and numbers do not mix: ", tensor.type(),
                 " cannot become ", dtype);
  }
  if (AlwaysFits(tensor.dtype(), dtype) || tensor.count() == 0) {
    return AsDtype(context, std::move(tensor), dtype);
  }
  const Tensor distinct = tensor.View(tensor.layout().Unbroadcast());
  ABSL_ASSIGN_OR_RETURN(const Tensor cast, AsDtype(context, distinct, dtype));
  // The first element that has changed, if any has.
  int64_t suspect = 0;
  if (distinct.count() > 1) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor first,
        ArgReduce(context, Fold::kMax, Changed(distinct, cast),
                  AllAxes(distinct.rank())));
    suspect = first.At(0).As<int64_t>();
  }
  ABSL_RETURN_IF_ERROR(CheckUnchanged(distinct.At(suspect), dtype));
  return cast.View(cast.layout().BroadcastTo(tensor.shape()));
}

}  // namespace tensord::kernels
