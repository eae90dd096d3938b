// The rows of the table of functions for neural networks.

#include <array>
#include <numbers>
#include <type_traits>

#include "core/kernels/elementwise/function_table.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/activations.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/loops-inl.h"
#include "core/kernels/simd/series-inl.h"
#include "core/kernels/simd/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

template <typename V>
HWY_INLINE auto IsBelowZero(V x) {
  return hn::Lt(x, Constant(x, 0));
}

// Adding this to a small f32 rounds it to an integer, which is then also in the
// lowest bits of the sum.
inline constexpr float kRounder = 0x1.8p23F;

// v 2^n for a normal result, given n + kRounder.
template <typename V>
HWY_INLINE V TimesPowerOfTwo(V v, V rounded) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  return hn::BitCast(d, hn::Add(hn::BitCast(bits, v),
                                hn::ShiftLeft<23>(hn::BitCast(bits, rounded))));
}

template <typename V>
HWY_INLINE V Sigmoid(V x) {
  const V one = Constant(x, 1);
  const V small = ExpOfNegative(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(IsBelowZero(x), small, one),
                 hn::Add(one, small));
}

// The normal distribution function; in f32, to within 1e-7.
template <typename V>
HWY_INLINE V NormalBelow(V x) {
  if constexpr (std::is_same_v<hn::TFromV<V>, double>) {
    const V erf = sleef::erf(hn::Mul(x, Constant(x, std::numbers::sqrt2 / 2)));
    return hn::MulAdd(erf, Constant(x, 0.5), Constant(x, 0.5));
  } else {
    // Minimax fits: of log2 of the tail's area on [0, 6], and of 2^r.
    const V a = hn::Abs(x);
    const V log =
        Polynomial(a, std::array{-1.0, -1.15110552, -0.459206253, -0.0524932332,
                                 0.00703342678, -7.76650413e-05, -2.39423112e-4,
                                 6.41054794e-05, -8.756434e-06, 6.45992998e-07,
                                 -2.03290185e-08});
    const V rounded = hn::Add(log, Constant(x, kRounder));
    const V r = hn::Sub(log, hn::Sub(rounded, Constant(x, kRounder)));
    const V power =
        Polynomial(r, std::array{1.0, 0.693147206, 0.240226485, 0.0555032901,
                                 0.00961837328, 0.00133998578, 1.53707155e-4});
    const V tail = hn::IfThenElseZero(hn::Lt(a, Constant(x, 6)),
                                      TimesPowerOfTwo(power, rounded));
    return hn::IfThenElse(IsBelowZero(x), tail, hn::Sub(Constant(x, 1), tail));
  }
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
template <typename V>
HWY_INLINE V TanhGelu(V x) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const V slope = hn::MulAdd(hn::Mul(x, x), Constant(x, kScale * 0.044715),
                             Constant(x, kScale));
  return hn::Mul(x, Sigmoid(hn::Mul(x, slope)));
}

void DefineRows(FunctionTable& table) {
  // clang-format off
  Define(table, "relu").Vectors(kFloats, UNARY(hn::IfThenZeroElse(IsBelowZero(a), a)));
  Define(table, "leaky_relu").Vectors(kFloats, BINARY(hn::IfThenElse(hn::Gt(a, Constant(a, 0)), a, hn::Mul(a, b))));
  Define(table, "sigmoid").Vectors(kFloats, UNARY(Sigmoid(a)));
  Define(table, "silu").Vectors(kFloats, UNARY(hn::Mul(a, Sigmoid(a))));
  Define(table, "gelu").Vectors(kFloats, UNARY(hn::Mul(a, NormalBelow(a))));
  Define(table, "tanh_gelu").Vectors(kFloats, UNARY(TanhGelu(a)));
  Define(table, "multiply_add").Vectors(kFloats, TERNARY(hn::Add(hn::Mul(a, b), c)));
  // clang-format on
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(DefineRows);

void DefineActivations(FunctionTable& table) {
  HWY_DYNAMIC_DISPATCH(DefineRows)(table);
}

}  // namespace tensord::kernels
#endif
