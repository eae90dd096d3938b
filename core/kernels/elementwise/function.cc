#include "core/kernels/elementwise/function.h"

namespace tensord::kernels {

Dtype Promote(absl::Span<const Argument> arguments) {
  Dtype dtype = Dtype::kBool;
  for (const Argument& argument : arguments) {
    if (argument.weak == nullptr) dtype = Promote(dtype, argument.dtype);
  }
  for (const Argument& argument : arguments) {
    if (argument.weak != nullptr) dtype = argument.weak->PromoteWith(dtype);
  }
  return dtype;
}

void Function::Add(int arity, Dtype input, Dtype output, Loop loop,
                   DetectingLoop detecting) {
  arity_ = arity;
  overloads_[IndexOf(input)] = {loop, detecting, output};
}

Dtype Function::CommonDtype(absl::Span<const Argument> promoted) const {
  if (rule_ == Rule::kLogical) return Dtype::kBool;
  const Dtype dtype = Promote(promoted);
  if (IsInexact(dtype) || LoopFor(Dtype::kI64) != nullptr) return dtype;
  if (rule_ == Rule::kQuotient) return IsInteger(dtype) ? Dtype::kF64 : dtype;
  return Promote(dtype, Dtype::kF16);
}

absl::StatusOr<Signature> Function::Resolve(
    absl::Span<const Argument> arguments) const {
  const auto promoted = arguments.subspan(rule_ == Rule::kSelect ? 1 : 0);
  const Dtype common = CommonDtype(promoted);
  const Dtype compute =
      LoopFor(common) != nullptr ? common : ComputeDtype(common);
  const Overload& overload = overloads_[IndexOf(compute)];
  if (overload.loop == nullptr) {
    if (common == Dtype::kBool) {
      return Error(
          Reason::kDtypeUnsupported,
          "there is no arithmetic on bools alone; use a logical function, or "
          "cast to a number");
    }
    return Error(Reason::kDtypeUnsupported, name_, " is not defined for ",
                 common);
  }
  if (rule_ != Rule::kComparison && rule_ != Rule::kClip) {
    for (const Argument& argument : promoted) {
      if (argument.weak != nullptr)
        ABSL_RETURN_IF_ERROR(argument.weak->CheckFits(common));
    }
  }
  Dtype result = overload.output == compute ? common : overload.output;
  if (rule_ == Rule::kClip && arguments[0].weak == nullptr)
    result = arguments[0].dtype;
  return Signature{common, compute,       overload.output,
                   result, overload.loop, overload.detecting};
}

}  // namespace tensord::kernels
