// The rows of the table of functions for powers, logarithms and trigonometry.

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "core/kernels/elementwise/formulas.h"
#include "core/kernels/elementwise/function_table.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/transcendentals.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/exponentials-inl.h"
#include "core/kernels/simd/guarded_loops-inl.h"
#include "core/kernels/simd/logarithms-inl.h"
#include "core/kernels/simd/sleef-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

using sleef::F32;
using sleef::F64;

// Below this magnitude, exp(x) is normal.
template <typename V>
HWY_INLINE auto HasNormalExp(V x) {
  return hn::Lt(hn::Abs(x), Constant(x, kIsSingle<V> ? 87 : 708));
}

// Sets `scale` to a power of two and returns m, such that exp(x) = scale (1 +
// m). It is for x that HasNormalExp.
HWY_INLINE F32 SplitExp(F32 x, F32& scale) {
  f32::Integers n;
  const F32 m = f32::SplitExp(x, n);
  scale = f32::PowerOfTwo(n);
  return m;
}

HWY_INLINE F64 SplitExp(F64 x, F64& scale) {
  // Adding this rounds to an integer, and leaves that, with the exponent's
  // bias, in the low bits.
  const F64 shifter = Constant(x, 0x1.8p52 + 1023);
  const F64 shifted = hn::MulAdd(x, Constant(x, std::numbers::log2e), shifter);
  const hn::ScalableTag<uint64_t> bits;
  scale = hn::BitCast(hn::DFromV<F64>(),
                      hn::ShiftLeft<52>(hn::BitCast(bits, shifted)));
  const F64 n = hn::Sub(shifted, shifter);
  const F64 r = hn::NegMulAdd(n, Constant(x, kLn2Low),
                              hn::NegMulAdd(n, Constant(x, kLn2High), x));
  // Taylor's series from r^2 on. The first term left out is under 2^-57.
  constexpr auto kTerms =
      Series<12>([](int i) { return 1 / Factorial(i + 2); });
  return hn::MulAdd(hn::Mul(r, r), LongPolynomial(r, kTerms), r);
}

template <typename V>
HWY_INLINE V NormalExp(V x) {
  V scale;
  const V m = SplitExp(x, scale);
  return hn::MulAdd(m, scale, scale);
}

template <typename V>
HWY_INLINE V NormalExpm1(V x) {
  V scale;
  const V m = SplitExp(x, scale);
  return hn::MulAdd(m, scale, hn::Sub(scale, Constant(x, 1)));
}

template <typename V>
HWY_INLINE V Exp(V x) {
  const auto normal = HasNormalExp(x);
  const V result = NormalExp(x);
  if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), normal))) return result;
  if constexpr (kIsSingle<V>) {
    return hn::IfThenElse(normal, result, f32::Exp(x));
  } else {
    return hn::IfThenElse(normal, result, sleef::exp(x));
  }
}

template <typename V>
HWY_INLINE auto Expm1(V x) {
  // From here down it rounds to -1.
  const V least = Constant(x, -40);
  x = hn::IfThenElse(hn::Lt(x, least), least, x);
  return Guarded{hn::CopySign(NormalExpm1(x), x), HasNormalExp(x)};
}

// With e = exp(|x|) - 1, in which nothing cancels.
template <typename V>
HWY_INLINE auto Sinh(V x) {
  const V e = NormalExpm1(hn::Abs(x));
  const V twice = hn::Add(e, hn::Div(e, hn::Add(e, Constant(x, 1))));
  return Guarded{hn::CopySign(hn::Mul(twice, Constant(x, 0.5)), x),
                 HasNormalExp(x)};
}

template <typename V>
HWY_INLINE auto Cosh(V x) {
  const V half = Constant(x, 0.5);
  const V e = NormalExp(hn::Abs(x));
  return Guarded{hn::MulAdd(e, half, hn::Div(half, e)), HasNormalExp(x)};
}

using f32::Tanh;

// As for f32. From 20 on it rounds to 1.
HWY_INLINE F64 Tanh(F64 x) {
  const F64 most = Constant(x, 20);
  const F64 size = hn::IfThenElse(hn::Gt(hn::Abs(x), most), most, hn::Abs(x));
  const F64 e = NormalExpm1(hn::Add(size, size));
  return hn::CopySign(hn::Div(e, hn::Add(e, Constant(x, 2))), x);
}

HWY_INLINE F64 Pow(F64 base, F64 exponent) {
  return sleef::pow(base, exponent);
}

// In f64, the error that the exponent magnifies stays below f32's last place.
HWY_INLINE F32 Pow(F32 base, F32 exponent) {
  const hn::DFromV<F32> d;
  const auto ordinary =
      hn::And(hn::Gt(base, hn::Zero(d)),
              hn::And(hn::IsFinite(base), hn::IsFinite(exponent)));
  if (hn::AllFalse(d, ordinary)) return sleef::pow(base, exponent);
  const F32 result = InDoubles(
      [](F64 x, F64 y) HWY_ATTR {
        F64 n;
        const F64 rest = SplitLog(x, n);
        const F64 log = hn::Mul(y, JoinLog(n, rest));
        return NormalExp(hn::Clamp(log, Constant(x, -200), Constant(x, 200)));
      },
      base, exponent);
  if (HWY_LIKELY(hn::AllTrue(d, ordinary))) return result;
  return hn::IfThenElse(ordinary, result, sleef::pow(base, exponent));
}

// The angle is a multiple of pi / 4, plus or minus one whose tangent is at most
// tan(pi / 8).
template <typename V>
HWY_INLINE auto Atan2(V y, V x) {
  using T = hn::TFromV<V>;
  const auto steep = hn::Gt(hn::Abs(y), hn::Abs(x));
  const V larger = hn::Abs(hn::IfThenElse(steep, y, x));
  const V smaller = hn::Abs(hn::IfThenElse(steep, x, y));
  const auto diagonal =
      hn::Gt(smaller, hn::Mul(larger, Constant(x, std::numbers::sqrt2 - 1)));
  const V tangent =
      hn::Div(hn::Sub(smaller, hn::IfThenElseZero(diagonal, larger)),
              hn::Add(larger, hn::IfThenElseZero(diagonal, smaller)));
  constexpr auto kTerms = Series<kIsSingle<V> ? 8 : 19>(
      [](int i) { return (i % 2 == 0 ? -1.0 : 1.0) / (2 * i + 3); });
  const V square = hn::Mul(tangent, tangent);
  V rest = hn::MulAdd(hn::Mul(tangent, square), LongPolynomial(square, kTerms),
                      tangent);
  V eighths = hn::IfThenElseZero(diagonal, Constant(x, 1));
  const auto reflect = [&](auto where, double about) HWY_ATTR {
    eighths = hn::IfThenElse(where, hn::Sub(Constant(x, 2 * about), eighths),
                             eighths);
    rest = hn::IfThenElse(where, hn::Neg(rest), rest);
  };
  reflect(steep, 1);
  reflect(hn::Lt(x, Constant(x, 0)), 2);
  // pi / 4 in two parts, of which the first times `eighths` is exact.
  const V angle =
      hn::MulAdd(eighths, Constant(x, 0x1.921fp-1),
                 hn::MulAdd(eighths, Constant(x, 0x1.6a8885a308d31p-18), rest));
  // Here the sum cannot overflow, nor the product underflow.
  using Limits = std::numeric_limits<T>;
  return Guarded{hn::CopySign(angle, y),
                 hn::And(hn::Gt(larger, Constant(x, Limits::min() * 4)),
                         hn::Lt(larger, Constant(x, Limits::max() / 4)))};
}

HWY_INLINE F64 LogAddExp(F64 a, F64 b) {
  // Two equal infinities have no difference.
  const auto distance = hn::IfThenZeroElse(hn::Eq(a, b), hn::AbsDiff(a, b));
  return hn::Add(hn::Max(a, b), Log1p(Exp(hn::Neg(distance))));
}

// In f64, since the two terms can cancel.
HWY_INLINE F32 LogAddExp(F32 a, F32 b) {
  return InDoubles([](F64 x, F64 y) HWY_ATTR { return LogAddExp(x, y); }, a, b);
}

// SLEEF's inverse hyperbolic functions overflow where the square does.
template <typename V>
HWY_INLINE auto HasFiniteSquare(V x) {
  return hn::Not(hn::Gt(hn::Abs(x), Constant(x, kIsSingle<V> ? 1e19 : 1e154)));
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
  const auto guarded = [&table](std::string_view name, auto fast, auto exact,
                                auto complex) HWY_ATTR {
    DefineGuarded(Define(table, name).Elements(kComplexes, complex), kFloats,
                  fast, exact);
  };
  // clang-format off
  Define(table, "exp").Vectors(kFloats, UNARY(Exp(a)));
  guarded("expm1", UNARY(Expm1(a)), UNARY(std::expm1(a)), COMPLEX(ComplexExpm1(z)));
  row("log",   UNARY(Log(a)),          COMPLEX(std::log(z)));
  row("log1p", UNARY(Log1p(a)),        COMPLEX(ComplexLog1p(z)));
  row("log2",  UNARY(Log2(a)),         COMPLEX(ComplexLog(z, std::numbers::ln2)));
  row("log10", UNARY(sleef::log10(a)), COMPLEX(ComplexLog(z, std::numbers::ln10)));
  row("sin",   UNARY(sleef::sin(a)),   COMPLEX(std::sin(z)));
  row("cos",   UNARY(sleef::cos(a)),   COMPLEX(std::cos(z)));
  row("tan",   UNARY(sleef::tan(a)),   COMPLEX(std::tan(z)));
  row("asin",  UNARY(sleef::asin(a)),  COMPLEX(std::asin(z)));
  row("acos",  UNARY(sleef::acos(a)),  COMPLEX(std::acos(z)));
  guarded("atan", UNARY(Atan2(a, Constant(a, 1))), UNARY(std::atan(a)), COMPLEX(std::atan(z)));
  guarded("sinh", UNARY(Sinh(a)), UNARY(std::sinh(a)), COMPLEX(std::sinh(z)));
  guarded("cosh", UNARY(Cosh(a)), UNARY(std::cosh(a)), COMPLEX(std::cosh(z)));
  row("tanh",  UNARY(Tanh(a)),         COMPLEX(ComplexTanh(z)));
  guarded("asinh", UNARY(Guarded{sleef::asinh(a), HasFiniteSquare(a)}), UNARY(std::asinh(a)), COMPLEX(std::asinh(z)));
  guarded("acosh", UNARY(Guarded{sleef::acosh(a), HasFiniteSquare(a)}), UNARY(std::acosh(a)), COMPLEX(std::acosh(z)));
  row("atanh", UNARY(sleef::atanh(a)), COMPLEX(std::atanh(z)));
  Define(table, "erf").Vectors(kFloats, UNARY(sleef::erf(a)));
  DefineGuarded(Define(table, "atan2"), kFloats, BINARY(Atan2(a, b)), BINARY(std::atan2(a, b)));
  Define(table, "logaddexp").Vectors(kFloats, BINARY(LogAddExp(a, b)));
  Define(table, "pow")
      .Elements(kIntegers, BINARY(IntegerPower(a, b)), BINARY(IntegerPowerHazards(a, b)))
      .Vectors(kFloats, BINARY(Pow(a, b)))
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
