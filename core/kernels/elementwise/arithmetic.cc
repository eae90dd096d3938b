// The rows of the table of functions for real arithmetic and rounding.

#include <cmath>

#include "core/kernels/elementwise/formulas.h"
#include "core/kernels/elementwise/function_table.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/arithmetic.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/extremes-inl.h"
#include "core/kernels/simd/loops-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

using Rule = Function::Rule;

template <typename T>
T Sign(T a) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(a)) return a;
  }
  return static_cast<T>((a > 0) - (a < 0));
}

// Without SSE4's rounding instructions the sign of a zero result can be lost.
template <typename V>
V Signed(V rounded, V a) {
  return hn::CopySign(rounded, a);
}

void DefineRows(FunctionTable& table) {
  // clang-format off
  Define(table, "add").Vectors(kUnsigned + kFloats, BINARY(hn::Add(a, b))).SignedAlike();
  Define(table, "subtract").Vectors(kUnsigned + kFloats, BINARY(hn::Sub(a, b))).SignedAlike();
  Define(table, "multiply").Vectors(kUnsigned + kFloats, BINARY(hn::Mul(a, b))).SignedAlike();
  Define(table, "square").Vectors(kUnsigned + kFloats, UNARY(hn::Mul(a, a))).SignedAlike();
  Define(table, "divide", Rule::kQuotient).Vectors(kFloats, BINARY(hn::Div(a, b)));
  Define(table, "reciprocal", Rule::kQuotient).Elements(kFloats, UNARY(1 / a));
  Define(table, "positive").Identity(kReals + kHalves + kComplexes);
  Define(table, "negative")
      .Vectors(kUnsigned, UNARY(hn::Sub(decltype(a)(hn::Xor(a, a)), a))).SignedAlike()
      .Vectors(kFloats, UNARY(hn::Neg(a)));
  Define(table, "abs")
      .Identity(kBool + kUnsigned)
      .Vectors(kSigned + kFloats, UNARY(hn::Abs(a)));
  Define(table, "sign")
      .Elements(kReals, UNARY(Sign(a)));
  Define(table, "sqrt")
      .Vectors(kFloats, UNARY(hn::Sqrt(a)));
  Define(table, "minimum").Vectors(kBool + kReals, BINARY(Minimum(a, b)));
  Define(table, "maximum").Vectors(kBool + kReals, BINARY(Maximum(a, b)));
  Define(table, "clip", Rule::kClip).Vectors(kBool + kReals, TERNARY(Minimum(Maximum(a, b), c)));
  Define(table, "ceil").Identity(kBool + kIntegers).Vectors(kFloats, UNARY(Signed(hn::Ceil(a), a)));
  Define(table, "floor").Identity(kBool + kIntegers).Vectors(kFloats, UNARY(Signed(hn::Floor(a), a)));
  Define(table, "trunc").Identity(kBool + kIntegers).Vectors(kFloats, UNARY(Signed(hn::Trunc(a), a)));
  Define(table, "round")
      .Identity(kBool + kIntegers)
      .Vectors(kFloats, UNARY(Signed(hn::Round(a), a)));
  Define(table, "copysign").Vectors(kFloats, BINARY(hn::CopySign(a, b)));
  Define(table, "nextafter").Elements(kHalves + kFloats, BINARY(NextAfter(a, b)));
  Define(table, "real")
      .Identity(kBool + kReals + kHalves);
  Define(table, "imag")
      .Elements(kBool + kUnsigned + kFloats, UNARY(decltype(a)(0))).SignedAlike();
  Define(table, "conj")
      .Identity(kBool + kReals + kHalves);
  Define(table, "replace_nan").Vectors(kFloats, BINARY(hn::IfThenElse(hn::IsNaN(a), b, a)));
  // clang-format on
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(DefineRows);

void DefineArithmetic(FunctionTable& table) {
  HWY_DYNAMIC_DISPATCH(DefineRows)(table);
}

}  // namespace tensord::kernels
#endif
