// The rows of the table of functions for floor_divide and remainder.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/kernels/elementwise/formulas.h"
#include "core/kernels/elementwise/function_table.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/divisions.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/guarded_loops-inl.h"
#include "core/kernels/simd/series-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

enum class Wanted { kQuotient, kRemainder };

// There are no vector instructions that divide integers, so they are divided as
// floats. A quotient of integers that a float holds with a bit to spare is too
// far from any other integer to be rounded to it.
template <typename T>
using FloatFor = std::conditional_t<sizeof(T) <= 2, float, double>;

// Added to a double or to its bits, it makes them differ by the same integer,
// if that is below 2^51. AVX2 has no other way to convert 64 bits.
inline constexpr double kShifter = 0x1.8p52;
inline constexpr auto kShifterBits = std::bit_cast<uint64_t>(kShifter);

template <typename T>
HWY_INLINE FloatFor<T> ToFloat(T integer) {
  if constexpr (sizeof(T) < 8) {
    return integer;
  } else {
    return std::bit_cast<double>(integer + kShifterBits) - kShifter;
  }
}

template <typename T>
HWY_INLINE T FromFloat(FloatFor<T> whole) {
  if constexpr (sizeof(T) < 8) {
    return static_cast<T>(whole);
  } else {
    return static_cast<T>(std::bit_cast<uint64_t>(whole + kShifter) -
                          kShifterBits);
  }
}

// Whether no element has a hazard, or is too large for a float.
template <typename T>
HWY_INLINE bool DivideAsFloats(const T* a, const T* b, size_t count) {
  using Bits = std::make_unsigned_t<T>;
  Bits trouble = 0;
  for (size_t at = 0; at < count; ++at) {
    trouble |= b[at] == 0;
    if constexpr (sizeof(T) == 8) {
      constexpr Bits kOffset = std::is_signed_v<T> ? Bits{1} << 50 : 0;
      trouble |= ((a[at] + kOffset) | (b[at] + kOffset)) >> 51;
    } else if constexpr (std::is_signed_v<T>) {
      trouble |= (a[at] == std::numeric_limits<T>::min()) & (b[at] == -1);
    }
  }
  return trouble == 0;
}

template <Wanted kWanted, typename T>
Hazards DivideIntegers(const void* const* inputs, void* output, size_t count) {
  const auto* a = static_cast<const T*>(inputs[0]);
  const auto* b = static_cast<const T*>(inputs[1]);
  auto* out = static_cast<T*>(output);
  // SSE2 has no instruction for the floor.
  if (HWY_TARGET != HWY_SSE2 && DivideAsFloats(a, b, count)) {
    for (size_t at = 0; at < count; ++at) {
      const auto dividend = ToFloat(a[at]);
      const auto divisor = ToFloat(b[at]);
      const auto quotient = std::floor(dividend / divisor);
      out[at] = FromFloat<T>(kWanted == Wanted::kQuotient
                                 ? quotient
                                 : dividend - quotient * divisor);
    }
    return 0;
  }
  Hazards met = 0;
  HWY_UNROLL(1)
  for (size_t at = 0; at < count; ++at) {
    if constexpr (kWanted == Wanted::kQuotient) {
      met |= FloorDivideHazards(a[at], b[at]);
      out[at] = FloorDivide(a[at], b[at]);
    } else {
      met |= RemainderHazards(a[at], b[at]);
      out[at] = Remainder(a[at], b[at]);
    }
  }
  return met;
}

template <DetectingLoop kLoop>
void Unheeded(const void* const* inputs, void* output, size_t count) {
  kLoop(inputs, output, count);
}

// A fused multiply-add gives the remainder with one rounding. It has the wrong
// sign, and is exact, if the quotient was rounded up to an integer.
template <Wanted kWanted, typename V>
HWY_INLINE auto DivideFloats(V a, V b) {
  const V zero = Constant(a, 0);
  const V floor = hn::Floor(hn::Div(a, b));
  const V rest = hn::NegMulAdd(floor, b, a);
  const auto over = hn::Lt(hn::Xor(rest, hn::CopySignToAbs(zero, b)), zero);
  constexpr double kLargest = !HWY_NATIVE_FMA ? 0
                              : kIsSingle<V>  ? 0x1p21
                                              : 0x1p50;
  return Guarded{
      kWanted == Wanted::kQuotient
          ? hn::IfThenElse(over, hn::Sub(floor, Constant(a, 1)), floor)
          : hn::CopySign(hn::IfThenElse(over, hn::Add(rest, b), rest), b),
      hn::AndNot(hn::IsNaN(rest),
                 hn::Lt(hn::Abs(floor), Constant(a, kLargest)))};
}

template <Wanted kWanted, typename... T, typename Exact>
void DefineDivision(Define row, Types<T...>, Exact exact) {
  (row.function().Add(2, kDtypeOf<T>, kDtypeOf<T>,
                      Unheeded<DivideIntegers<kWanted, T>>,
                      DivideIntegers<kWanted, T>),
   ...);
  DefineGuarded(row, kFloats, BINARY(DivideFloats<kWanted>(a, b)), exact);
}

void DefineRows(FunctionTable& table) {
  DefineDivision<Wanted::kQuotient>(Define(table, "floor_divide"), kIntegers,
                                    BINARY(FloorDivide(a, b)));
  DefineDivision<Wanted::kRemainder>(Define(table, "remainder"), kIntegers,
                                     BINARY(Remainder(a, b)));
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(DefineRows);

void DefineDivisions(FunctionTable& table) {
  HWY_DYNAMIC_DISPATCH(DefineRows)(table);
}

}  // namespace tensord::kernels
#endif
