// The rows of the table of functions for complex arithmetic.

#include <cmath>
#include <complex>

#include "core/kernels/elementwise/formulas.h"
#include "core/kernels/elementwise/function_table.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/complexes.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/complexes-inl.h"
#include "core/kernels/simd/exponentials-inl.h"
#include "core/kernels/simd/guarded_loops-inl.h"
#include "core/kernels/simd/sines-inl.h"
#include "core/kernels/simd/sleef-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

// A formula of vectors that hold both parts, as they lie in memory.
template <typename T, typename Formula>
void InterleavedLoop(const void* const* inputs, void* output, size_t count) {
  VectorLoop<T, Formula>(inputs, output, 2 * count);
}

template <typename Formula>
void DefineInterleaved(FunctionTable& table, std::string_view name, Formula) {
  constexpr int kOperands = kArity<Formula, sleef::F32>;
  Function& function = Define(table, name).function();
  function.Add(kOperands, Dtype::kC64, Dtype::kC64,
               InterleavedLoop<float, Formula>);
  function.Add(kOperands, Dtype::kC128, Dtype::kC128,
               InterleavedLoop<double, Formula>);
}

// Whether each part is 0, or so far from the ends of the range that products
// and quotients of a few such numbers are normal.
template <typename V>
HWY_INLINE auto AreModerate(Parts<V> z) {
  constexpr double kLargest = kIsSingle<V> ? 0x1p40 : 0x1p250;
  const auto moderate = [](V part) HWY_ATTR {
    const V size = hn::Abs(part);
    return hn::And(hn::Le(size, Constant(part, kLargest)),
                   hn::Or(hn::Ge(size, Constant(part, 1 / kLargest)),
                          hn::Eq(size, Constant(part, 0))));
  };
  return hn::And(moderate(z.real), moderate(z.imag));
}

template <typename V>
HWY_INLINE V SquaredMagnitude(Parts<V> z) {
  return hn::MulAdd(z.real, z.real, hn::Mul(z.imag, z.imag));
}

// The textbook quotient, for numbers whose squares are far inside the range.
template <typename V>
HWY_INLINE Parts<V> PlainQuotient(Parts<V> a, Parts<V> b) {
  const V scale = hn::Div(Constant(b.real, 1), SquaredMagnitude(b));
  return {hn::Mul(hn::MulAdd(a.real, b.real, hn::Mul(a.imag, b.imag)), scale),
          hn::Mul(hn::MulSub(a.imag, b.real, hn::Mul(a.real, b.imag)), scale)};
}

// In f64, where the products of f32 are exact. Anything special gives a NaN.
HWY_INLINE auto Quotient(Parts<sleef::F32> a, Parts<sleef::F32> b) {
  // The compiler computes what the two share only once.
  const auto part = [&](auto member) HWY_ATTR {
    return InDoubles(
        [member](auto p, auto q, auto r, auto s) HWY_ATTR {
          return PlainQuotient<sleef::F64>({p, q}, {r, s}).*member;
        },
        a.real, a.imag, b.real, b.imag);
  };
  const Parts<sleef::F32> quotient = {part(&Parts<sleef::F64>::real),
                                      part(&Parts<sleef::F64>::imag)};
  return Guarded{quotient,
                 hn::Not(hn::IsEitherNaN(quotient.real, quotient.imag))};
}

// Smith's method, in which a real divisor divides each part just as it would a
// real number.
HWY_INLINE auto Quotient(Parts<sleef::F64> a, Parts<sleef::F64> b) {
  const auto steep = hn::Lt(hn::Abs(b.real), hn::Abs(b.imag));
  const auto larger = hn::IfThenElse(steep, b.imag, b.real);
  const auto smaller = hn::IfThenElse(steep, b.real, b.imag);
  const auto ratio = hn::Div(smaller, larger);
  const auto divisor = hn::MulAdd(smaller, ratio, larger);
  const auto real = hn::IfThenElse(steep, hn::MulAdd(a.real, ratio, a.imag),
                                   hn::MulAdd(a.imag, ratio, a.real));
  const auto imag = hn::IfThenElse(steep, hn::MulSub(a.imag, ratio, a.real),
                                   hn::NegMulAdd(a.real, ratio, a.imag));
  return Guarded{
      Parts<sleef::F64>{hn::Div(real, divisor), hn::Div(imag, divisor)},
      hn::AndNot(hn::IsNaN(ratio), hn::And(AreModerate(a), AreModerate(b)))};
}

template <typename V>
HWY_INLINE auto Reciprocal(Parts<V> z) {
  return Quotient(Parts<V>{Constant(z.real, 1), Constant(z.real, 0)}, z);
}

template <typename V>
HWY_INLINE auto Magnitude(Parts<V> z) {
  using Limits = std::numeric_limits<hn::TFromV<V>>;
  const V square = SquaredMagnitude(z);
  // From here on, a square that underflows is too small to count.
  const V least = Constant(square, Limits::min() / Limits::epsilon());
  const auto zero =
      hn::Eq(hn::Or(hn::Abs(z.real), hn::Abs(z.imag)), Constant(square, 0));
  return Guarded{
      hn::Sqrt(square),
      hn::Or(zero, hn::And(hn::Ge(square, least),
                           hn::Le(square, Constant(square, Limits::max()))))};
}

template <typename V>
HWY_INLINE auto Root(Parts<V> z) {
  const V half = Constant(z.real, 0.5);
  const V larger = hn::Sqrt(
      hn::Mul(hn::Add(hn::Abs(z.real), hn::Sqrt(SquaredMagnitude(z))), half));
  const V smaller = hn::Div(hn::Mul(hn::Abs(z.imag), half), larger);
  const auto left = hn::Lt(z.real, Constant(half, 0));
  return Guarded{
      Parts<V>{hn::IfThenElse(left, smaller, larger),
               hn::CopySign(hn::IfThenElse(left, larger, smaller), z.imag)},
      hn::AndNot(hn::IsNaN(smaller), AreModerate(z))};
}

template <typename V>
HWY_INLINE auto Exponential(Parts<V> z) {
  V size;
  if constexpr (kIsSingle<V>) {
    size = f32::Exp(z.real);
  } else {
    size = sleef::exp(z.real);
  }
  V sine;
  V cosine;
  SineAndCosine(z.imag, sine, cosine);
  return Guarded{
      Parts<V>{hn::Mul(size, cosine), hn::Mul(size, sine)},
      hn::And(hn::Lt(z.real, Constant(size, kIsSingle<V> ? 88 : 709)),
              hn::Le(hn::Abs(z.imag), Constant(size, kLargestExactAngle)))};
}

void DefineRows(FunctionTable& table) {
  const auto guarded = [&](std::string_view name, auto fast,
                           auto exact) HWY_ATTR {
    DefineGuarded(Define(table, name), kComplexes, fast, exact);
  };
  // clang-format off
  DefineInterleaved(table, "add", BINARY(hn::Add(a, b)));
  DefineInterleaved(table, "subtract", BINARY(hn::Sub(a, b)));
  DefineInterleaved(table, "multiply", BINARY(ComplexProduct(a, b)));
  DefineInterleaved(table, "square", UNARY(ComplexProduct(a, a)));
  DefineInterleaved(table, "negative", UNARY(hn::Neg(a)));
  DefineInterleaved(table, "conj", UNARY(hn::OddEven(hn::Neg(a), a)));
  DefineInterleaved(table, "round", UNARY(hn::CopySign(hn::Round(a), a)));
  guarded("divide", BINARY(Quotient(a, b)), BINARY(a / b));
  guarded("reciprocal", UNARY(Reciprocal(a)), UNARY(decltype(a)(1) / a));
  guarded("abs", UNARY(Magnitude(a)), UNARY(std::abs(a)));
  guarded("sqrt", UNARY(Root(a)), UNARY(std::sqrt(a)));
  guarded("exp", UNARY(Exponential(a)), UNARY(decltype(a)(std::exp(Complex128(a)))));
  Define(table, "sign").Elements(kComplexes, UNARY(decltype(a)(ComplexSign(a))));
  Define(table, "real").Elements(kComplexes, UNARY(a.real()));
  Define(table, "imag").Elements(kComplexes, UNARY(a.imag()));
  Define(table, "complex").Elements(kFloats, BINARY(std::complex(a, b)));
  DefineGuarded(Define(table, "hypot"), kFloats, BINARY(Magnitude(Parts<decltype(a)>{a, b})), BINARY(std::hypot(a, b)));
  // clang-format on
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(DefineRows);

void DefineComplexes(FunctionTable& table) {
  HWY_DYNAMIC_DISPATCH(DefineRows)(table);
}

}  // namespace tensord::kernels
#endif
