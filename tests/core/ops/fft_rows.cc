// The rows of the Fourier transforms, against the sums that define them.

#include <cmath>
#include <numbers>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

using G = const Given&;

constexpr int kForward = -1;
constexpr int kInverse = 1;

enum class Form {
  kComplex,
  kFromReal,  // Only the non-negative frequencies come out.
  kToReal,    // Only they go in.
};

// The transform of one axis, cut or padded to `n`, and divided by n^power.
struct Pass {
  int axis;
  int sign;
  Real power;
  Form form = Form::kComplex;
  int64_t n = 0;  // 0 for what the extent implies.
};

Array Transform(const Array& x, const Pass& pass) {
  const int64_t extent = x.extent(pass.axis);
  int64_t n = pass.n;
  if (n == 0) n = pass.form == Form::kToReal ? 2 * (extent - 1) : extent;
  const Dtype complex =
      RealDtype(MeanDtype(x.dtype)) == Dtype::kF64 ? Dtype::kC128 : Dtype::kC64;
  const Dtype dtype = pass.form == Form::kToReal ? RealDtype(complex) : complex;
  const int64_t count = pass.form == Form::kFromReal ? n / 2 + 1 : n;
  Numbers roots;
  for (const int64_t k : Iota(n)) {
    roots.push_back(
        std::polar(std::pow(static_cast<Real>(n), -pass.power),
                   pass.sign * 2 * std::numbers::pi_v<Real> * k / n));
  }
  return MapLanes(dtype, x, pass.axis, count, [&](Numbers signal) {
    signal.resize(n);
    for (int64_t j = n / 2 + 1; pass.form == Form::kToReal && j < n; ++j) {
      signal[j] = std::conj(signal[n - j]);
    }
    Numbers sums(count);
    for (int64_t k = 0; k < count; ++k) {
      for (int64_t j = 0; j < n; ++j) sums[k] += signal[j] * roots[j * k % n];
    }
    return sums;
  });
}

Row Fft(const char* function, Examples examples,
        const std::vector<Pass>& passes) {
  for (std::string& example : examples) example += ":small";
  return {absl::StrCat("fft { function: FUNCTION_", function, " }"),
          passes[0].form == Form::kFromReal ? kOrdered : kAll,
          examples,
          [passes](G x) {
            Array result = x[0];
            for (const Pass& pass : passes) result = Transform(result, pass);
            return result;
          },
          {16, Tolerance::kLargestElement}};
}

// Element i along each of `axes` comes from i + (n + extra) / 2.
Row Shift(const char* step, const Examples& examples, const Ints& axes,
          int extra) {
  return {step, kAll, examples, [=](G x) {
            return Gather(x[0], x[0].shape, [&](Ints i) {
              for (const int64_t axis : axes) {
                const int64_t n = x[0].shape[axis];
                i[axis] = (i[axis] + (n + extra) / 2) % n;
              }
              return i;
            });
          }};
}

Row Frequencies(const char* step, const Numbers& frequencies) {
  return {step,
          kFloats,
          {""},
          [=](G x) {
            return Array{x.dtype, {std::ssize(frequencies)}, frequencies};
          },
          {2}};
}

}  // namespace

Rows FftRows() {
  using enum Form;
  // A power of two, products of small primes, and primes.
  const Examples lengths = {"T[3,8]", "T[2]",  "T[2,3,15]",
                            "T[28]",  "T[67]", "T[0,4]"};
  const Examples matrices = {"T[6,5]", "T[2,9]"};
  // clang-format off
  return {
    Fft("FFT", lengths, {{-1, kForward, 0}}),
    Fft("FFT n: @8 axis: 0 norm: NORM_ORTHO", {"T[5,3]", "T[11]", "T[0]"}, {{0, kForward, 0.5, kComplex, 8}}),
    Fft("FFT norm: NORM_FORWARD", {"T[1]", "T[12]"}, {{-1, kForward, 1}}),
    Fft("IFFT", lengths, {{-1, kInverse, 1}}),
    Fft("IFFT n: @3 axis: -2 norm: NORM_FORWARD", matrices, {{0, kInverse, 0, kComplex, 3}}),
    Fft("RFFT", lengths, {{-1, kForward, 0, kFromReal}}),
    Fft("RFFT n: @5 axis: 0 norm: NORM_ORTHO", matrices, {{0, kForward, 0.5, kFromReal, 5}}),
    Fft("IRFFT", lengths, {{-1, kInverse, 1, kToReal}}),
    Fft("IRFFT n: @7 axis: 0 norm: NORM_ORTHO", matrices, {{0, kInverse, 0.5, kToReal, 7}}),
    Fft("HFFT", matrices, {{-1, kForward, 0, kToReal}}),
    Fft("HFFT n: @5 norm: NORM_FORWARD", matrices, {{-1, kForward, 1, kToReal, 5}}),
    Fft("IHFFT", matrices, {{-1, kInverse, 1, kFromReal}}),
    Fft("FFTN", matrices, {{0, kForward, 0}, {1, kForward, 0}}),
    Fft("FFTN s: [@4, @-1] axes { values: [2, 0] }", {"T[3,2,5]"}, {{2, kForward, 0, kComplex, 4}, {0, kForward, 0}}),
    Fft("IFFTN s: [@3, @7]", {"T[2,4,5]"}, {{1, kInverse, 1, kComplex, 3}, {2, kInverse, 1, kComplex, 7}}),
    Fft("RFFTN", matrices, {{1, kForward, 0, kFromReal}, {0, kForward, 0}}),
    Fft("RFFTN axes { values: [1, 0] } norm: NORM_ORTHO", matrices, {{0, kForward, 0.5, kFromReal}, {1, kForward, 0.5}}),
    Fft("IRFFTN", matrices, {{0, kInverse, 1}, {1, kInverse, 1, kToReal}}),
    Fft("IRFFTN s: [@4, @5]", matrices, {{0, kInverse, 1, kComplex, 4}, {1, kInverse, 1, kToReal, 5}}),
    Shift("fft_shift {}", {"T[4,5]", "T[0,3]"}, {0, 1}, 1),
    Shift("fft_shift { axes { values: [-2] } }", {"T[3,5,7]"}, {1}, 1),
    Shift("fft_shift {}", {"T[]"}, {}, 1),
    Shift("ifft_shift { axes { values: [1] } }", {"T[3,5]"}, {1}, 0),
    Shift("ifft_shift {}", {"T[4,5]", "T[0,3]"}, {0, 1}, 0),
    Shift("ifft_shift { axes { values: [0] } }", {"T[3,5,7]"}, {0}, 0),
    Frequencies("fft_frequencies { n: @4 dtype: $T }", {0, 0.25, -0.5, -0.25}),
    Frequencies("fft_frequencies { n: @5 d: 0.1 dtype: $T }", {0, 2, 4, -4, -2}),
    Frequencies("rfft_frequencies { n: @4 dtype: $T }", {0, 0.25, 0.5}),
    Frequencies("rfft_frequencies { n: @5 d: 0.1 dtype: $T }", {0, 2, 4}),
  };
  // clang-format on
}

}  // namespace tensord::ops::testing
