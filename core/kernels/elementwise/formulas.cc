#include "core/kernels/elementwise/formulas.h"

#include <algorithm>
#include <complex>

namespace tensord::kernels {

Complex128 ComplexSign(Complex128 z) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (std::isnan(z.real()) || std::isnan(z.imag())) return {kNan, kNan};
  if (z == 0.0) return 0;
  const double scale = std::max(std::fabs(z.real()), std::fabs(z.imag()));
  if (std::isinf(scale)) {
    if (std::isinf(z.real()) && std::isinf(z.imag())) return {kNan, kNan};
    const auto unit = [](double part) {
      return std::isinf(part) ? std::copysign(1, part) : 0;
    };
    return {unit(z.real()), unit(z.imag())};
  }
  z /= scale;  // So that the magnitude neither overflows nor loses digits.
  return z / std::abs(z);
}

Complex128 ComplexPower(Complex128 base, Complex128 exponent) {
  if (exponent == 0.0) return 1;
  if (base == 0.0 && exponent.real() > 0) return 0;
  // The exponent magnifies rounding errors, so they must start out smaller.
  // NOLINTNEXTLINE(google-runtime-float): no worse than double anywhere.
  using Wide = std::complex<long double>;
  Wide factor = base;
  // Small whole powers multiply out, as in NumPy, so that i ** 2 is exactly -1.
  const double whole = exponent.real();
  if (exponent.imag() != 0 || whole != std::trunc(whole) ||
      std::fabs(whole) >= 100) {
    return Complex128(std::pow(factor, Wide(exponent)));
  }
  auto bits = static_cast<unsigned>(std::fabs(whole));
  for (; bits % 2 == 0; bits /= 2) factor = Multiply(factor, factor);
  Wide power = factor;
  while ((bits /= 2) != 0) {
    factor = Multiply(factor, factor);
    if (bits % 2 != 0) power = Multiply(power, factor);
  }
  return Complex128(whole < 0 ? Wide(1) / power : power);
}

Complex128 ComplexExpm1(Complex128 z) {
  const double x = z.real();
  const double y = z.imag();
  if (y == 0) return {std::expm1(x) + 0.0, y};
  if (!(std::fabs(x) < 1) || !std::isfinite(y)) return std::exp(z) - 1.0;
  const double half_sine = std::sin(y / 2);
  return {std::expm1(x) * std::cos(y) - 2 * half_sine * half_sine,
          std::exp(x) * std::sin(y)};
}

Complex128 ComplexLog1p(Complex128 z) {
  const double x = z.real();
  const double y = z.imag();
  if (!(std::fabs(x) < 0.5 && std::fabs(y) < 0.5))
    return std::log(Complex128(1 + x, y));
  return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
}

Complex128 ComplexLog(Complex128 z, double log_of_base) {
  return std::log(z) / log_of_base;
}

Complex128 ComplexTanh(Complex128 z) {
  // C gives this zero the sign of sin(2y); the standard gives it that of y.
  if (std::isinf(z.real()))
    return {std::copysign(1, z.real()), std::copysign(0, z.imag())};
  return std::tanh(z);
}

}  // namespace tensord::kernels
