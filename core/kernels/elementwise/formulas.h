// Elementwise formulas that neither C++ nor the vector libraries have in the
// form that the Array API standard asks for.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_FORMULAS_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_FORMULAS_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/runtime/alarm.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

// Unsigned arithmetic wraps, and 64 bits are not promoted to int.
template <typename T>
T WrappingNegate(T a) {
  return static_cast<T>(uint64_t{0} - static_cast<uint64_t>(a));
}

// The remainder with the sign of the divisor.
template <typename T>
T Remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    const T rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(T{0}, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
  } else if constexpr (std::is_signed_v<T>) {
    if (b == 0 || b == -1) return 0;  // The lowest number over -1 would trap.
    const T rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  } else {
    return b == 0 ? 0 : a % b;
  }
}

template <typename T>
T FloorDivide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b == 0 || !std::isfinite(a) || !std::isfinite(b))
      return std::floor(a / b);
    // From the exact remainder, since a / b can round up to an integer: 1 //
    // 0.1 is 9.
    const T rest = std::fmod(a, b);
    T quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
    if (quotient == 0) return std::copysign(T{0}, a / b);
    const T below = std::floor(quotient);
    return quotient - below > T{0.5} ? below + 1 : below;
  } else if constexpr (std::is_signed_v<T>) {
    if (b == 0) return 0;
    if (b == -1) return WrappingNegate(a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  } else {
    return b == 0 ? 0 : a / b;
  }
}

template <typename T>
T IntegerPower(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) {
      if (base == -1) return exponent % 2 == 0 ? 1 : -1;
      return base == 1;
    }
  }
  using Unsigned = std::make_unsigned_t<T>;
  uint64_t power = 1;
  uint64_t square = static_cast<Unsigned>(base);
  for (uint64_t bits = static_cast<Unsigned>(exponent); bits != 0; bits >>= 1) {
    if (bits & 1) power *= square;
    square *= square;
  }
  return static_cast<T>(power);
}

// Where the three above have no right answer for integers. The hints keep the
// tests as branches, which merge with those that a division makes anyway.
template <typename T>
Hazards RemainderHazards(T, T b) {
  if (b == 0) [[unlikely]] {
    return kDivisionByZero;
  }
  return 0;
}

template <typename T>
Hazards FloorDivideHazards(T a, T b) {
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) [[unlikely]] {
      return a == std::numeric_limits<T>::min() ? kIntegerOverflow : 0;
    }
  }
  return RemainderHazards(a, b);
}

template <typename T>
Hazards IntegerPowerHazards(T, T exponent) {
  return exponent < 0 ? kNegativePower : 0;
}

// A negative count is as large as any, once it is unsigned.
template <typename T>
T ShiftLeft(T a, T count) {
  static_assert(std::is_unsigned_v<T>);
  return count < 8 * sizeof(T) ? static_cast<T>(a << count) : 0;
}

template <typename T>
T ShiftRight(T a, T count) {
  constexpr unsigned kWidth = 8 * sizeof(T);
  if (static_cast<std::make_unsigned_t<T>>(count) < kWidth) return a >> count;
  return std::is_signed_v<T> ? a >> (kWidth - 1) : 0;
}

template <typename T>
T NextAfter(T from, T toward) {
  if constexpr (kIsHalf<T>) {
    const auto a = static_cast<float>(from);
    const auto b = static_cast<float>(toward);
    if (std::isnan(a) || std::isnan(b)) return T(a + b);
    if (a == b) return toward;
    if (a == 0) {
      from.bits = (toward.bits & 0x8000) | 1;
    } else {
      from.bits += (a < b) == (a > 0) ? 1 : -1;
    }
    return from;
  } else {
    return std::nextafter(from, toward);
  }
}

// The textbook product, as in NumPy. The standard library's goes on to look for
// infinities behind every NaN, which keeps it from being vectorised.
template <typename T>
std::complex<T> Multiply(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(),
          a.real() * b.imag() + a.imag() * b.real()};
}

Complex128 ComplexSign(Complex128 z);
Complex128 ComplexPower(Complex128 base, Complex128 exponent);
Complex128 ComplexExpm1(Complex128 z);
Complex128 ComplexLog1p(Complex128 z);
Complex128 ComplexLog(Complex128 z, double log_of_base);
Complex128 ComplexTanh(Complex128 z);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_FORMULAS_H_
