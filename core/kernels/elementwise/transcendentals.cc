// The rows of the table of functions for powers, logarithms and trigonometry.

#include <cmath>
#include <complex>
#include <numbers>

#include "core/kernels/elementwise/formulas.h"
#include "core/kernels/elementwise/function_table.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/transcendentals.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/exponentials-inl.h"
#include "core/kernels/simd/logarithms-inl.h"
#include "core/kernels/simd/loops-inl.h"
#include "core/kernels/simd/sleef-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

using f32::Exp;
using f32::Tanh;
HWY_INLINE sleef::F64 Exp(sleef::F64 a) { return sleef::exp(a); }
HWY_INLINE sleef::F64 Tanh(sleef::F64 a) { return sleef::tanh(a); }

HWY_INLINE sleef::F64 LogAddExp(sleef::F64 a, sleef::F64 b) {
  // Two equal infinities have no difference.
  const auto distance = hn::IfThenZeroElse(hn::Eq(a, b), hn::AbsDiff(a, b));
  return hn::Add(hn::Max(a, b), Log1p(Exp(hn::Neg(distance))));
}

// In f64, since the two terms can cancel.
HWY_INLINE sleef::F32 LogAddExp(sleef::F32 a, sleef::F32 b) {
  return InDoubles([](sleef::F64 x, sleef::F64 y)
                       HWY_ATTR { return LogAddExp(x, y); },
                   a, b);
}

// Some of SLEEF's functions overflow before their results do. This is `result`,
// with the C library's instead wherever `a` is beyond a bound for its type.
template <typename V>
HWY_INLINE V Beyond(double f32_bound, double f64_bound, double (*exact)(double),
                    V a, V result) {
  using T = hn::TFromV<V>;
  const hn::DFromV<V> d;
  const auto bound = static_cast<T>(sizeof(T) == 4 ? f32_bound : f64_bound);
  if (HWY_LIKELY(hn::AllFalse(d, hn::Gt(hn::Abs(a), hn::Set(d, bound)))))
    return result;
  HWY_ALIGN T inputs[hn::MaxLanes(d)];
  HWY_ALIGN T results[hn::MaxLanes(d)];
  hn::Store(a, d, inputs);
  hn::Store(result, d, results);
  for (size_t i = 0; i < hn::Lanes(d); ++i) {
    if (std::fabs(inputs[i]) > bound)
      results[i] = static_cast<T>(exact(inputs[i]));
  }
  return hn::Load(d, results);
}

// A formula of the c128 `z`. c64 goes through it too, and so is rounded only
// once.
#undef COMPLEX
#define COMPLEX(...)                 \
  [](auto a) HWY_ATTR {              \
    const Complex128 z = a;          \
    return decltype(a)(__VA_ARGS__); \
  }

void DefineRows(FunctionTable& table) {
  const auto row = [&table](std::string_view name, auto real,
                            auto complex) HWY_ATTR {
    Define(table, name).Vectors(kFloats, real).Elements(kComplexes, complex);
  };
  // clang-format off
  Define(table, "exp").Vectors(kFloats, UNARY(Exp(a)));
  row("expm1", UNARY(Beyond(88, 709, std::expm1, a, sleef::expm1(a))), COMPLEX(ComplexExpm1(z)));
  row("log",   UNARY(Log(a)),          COMPLEX(std::log(z)));
  row("log1p", UNARY(Log1p(a)),        COMPLEX(ComplexLog1p(z)));
  row("log2",  UNARY(Log2(a)),         COMPLEX(ComplexLog(z, std::numbers::ln2)));
  row("log10", UNARY(sleef::log10(a)), COMPLEX(ComplexLog(z, std::numbers::ln10)));
  row("sin",   UNARY(sleef::sin(a)),   COMPLEX(std::sin(z)));
  row("cos",   UNARY(sleef::cos(a)),   COMPLEX(std::cos(z)));
  row("tan",   UNARY(sleef::tan(a)),   COMPLEX(std::tan(z)));
  row("asin",  UNARY(sleef::asin(a)),  COMPLEX(std::asin(z)));
  row("acos",  UNARY(sleef::acos(a)),  COMPLEX(std::acos(z)));
  row("atan",  UNARY(sleef::atan(a)),  COMPLEX(std::atan(z)));
  row("sinh",  UNARY(Beyond(88, 709, std::sinh, a, sleef::sinh(a))), COMPLEX(std::sinh(z)));
  row("cosh",  UNARY(Beyond(88, 709, std::cosh, a, sleef::cosh(a))), COMPLEX(std::cosh(z)));
  row("tanh",  UNARY(Tanh(a)),         COMPLEX(ComplexTanh(z)));
  row("asinh", UNARY(Beyond(1e19, 1e154, std::asinh, a, sleef::asinh(a))), COMPLEX(std::asinh(z)));
  row("acosh", UNARY(Beyond(1e19, 1e154, std::acosh, a, sleef::acosh(a))), COMPLEX(std::acosh(z)));
  row("atanh", UNARY(sleef::atanh(a)), COMPLEX(std::atanh(z)));
  Define(table, "erf").Vectors(kFloats, UNARY(sleef::erf(a)));
  Define(table, "atan2").Vectors(kFloats, BINARY(sleef::atan2(a, b)));
  Define(table, "logaddexp").Vectors(kFloats, BINARY(LogAddExp(a, b)));
  Define(table, "pow")
      .Elements(kIntegers, BINARY(IntegerPower(a, b)), BINARY(IntegerPowerHazards(a, b)))
      .Vectors(kFloats, BINARY(sleef::pow(a, b)))
      .Elements(kComplexes, BINARY(decltype(a)(ComplexPower(a, b))));
  // clang-format on
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(DefineRows);

void DefineTranscendentals(FunctionTable& table) {
  HWY_DYNAMIC_DISPATCH(DefineRows)(table);
}

}  // namespace tensord::kernels
#endif
