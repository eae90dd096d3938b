#include "tests/core/ops/tolerance.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace tensord::ops::testing {
namespace {

Real FiniteMagnitude(Number number) {
  const auto finite = [](Real part) { return std::isfinite(part) ? part : 0; };
  return std::hypot(finite(number.real()), finite(number.imag()));
}

bool IsClose(Dtype dtype, Number actual, Number expected, Tolerance tolerance,
             Real least_scale) {
  if (!IsInexact(dtype)) return actual == expected;
  const auto is_close = [&](Real got, Real rounded, Real exact) {
    if (std::isnan(got) || std::isnan(exact)) {
      return std::isnan(got) && std::isnan(exact);
    }
    if (got == rounded) {
      // C leaves the sign of some zeros open beside a part that is not finite.
      return tolerance.scale != Tolerance::kElement ||
             std::signbit(got) == std::signbit(rounded) ||
             (tolerance.ulps > 0 && !std::isfinite(std::abs(expected)));
    }
    double ulps = tolerance.ulps;
    if (IsHalf(dtype) && ulps > 1) ulps = 1 + (ulps - 1) / 32;
    const Real scale = std::max(FiniteMagnitude(expected), least_scale);
    return std::abs(got - exact) <= ulps * Ulp(dtype, scale);
  };
  const Number rounded = Round(dtype, expected);
  return is_close(actual.real(), rounded.real(), expected.real()) &&
         (!IsComplex(dtype) ||
          is_close(actual.imag(), rounded.imag(), expected.imag()));
}

}  // namespace

std::string Difference(const Array& actual, const Array& expected,
                       Tolerance tolerance, const Arrays& inputs) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) {
    return absl::StrCat("got ", TypeText(actual), ", expected ",
                        TypeText(expected));
  }
  Real least_scale = tolerance.scale >= Tolerance::kAtLeastOne ? 1 : 0;
  if (tolerance.scale == Tolerance::kLargestElement) {
    for (const Number& value : expected.values) {
      least_scale = std::max(least_scale, FiniteMagnitude(value));
    }
  }
  for (size_t i = 0; i < expected.values.size(); ++i) {
    if (IsClose(actual.dtype, actual.values[i], expected.values[i], tolerance,
                least_scale)) {
      continue;
    }
    std::string text = absl::StrCat("element ", i, " of ", TypeText(actual),
                                    " is ", Text(actual.values[i]),
                                    ", expected ", Text(expected.values[i]));
    for (const Array& input : inputs) {
      if (CommonShape({actual, input}) != actual.shape ||
          CommonShape({input, actual}) != actual.shape) {
        continue;
      }
      absl::StrAppend(&text, "; an input there is ",
                      Text(BroadcastTo(input, actual.shape).values[i]));
    }
    return text;
  }
  return "";
}

}  // namespace tensord::ops::testing
