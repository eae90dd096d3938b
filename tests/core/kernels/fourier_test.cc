#include "core/kernels/fft/fourier.h"

#include <cmath>
#include <complex>
#include <cstdint>
#include <numbers>
#include <random>
#include <vector>

#include "core/kernels/elementwise/as_dtype.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

// NOLINTNEXTLINE(google-runtime-float): the reference needs more bits than f64.
using Extended = long double;
using Signal = std::vector<Complex128>;

// The definition, in extended precision.
Signal NaiveDft(const Signal& x, bool inverse) {
  const int64_t n = std::ssize(x);
  std::vector<Extended> table(2 * n);
  Extended* const roots = table.data();
  for (int64_t j = 0; j < n; ++j) {
    const Extended angle = 2 * std::numbers::pi_v<Extended> * j / n;
    roots[2 * j] = std::cos(angle);
    roots[2 * j + 1] = inverse ? std::sin(angle) : -std::sin(angle);
  }
  const auto* parts = reinterpret_cast<const double*>(x.data());
  Signal y(n);
  for (int64_t k = 0; k < n; ++k) {
    Extended real = 0;
    Extended imag = 0;
    for (int64_t j = 0; j < n; ++j) {
      const Extended* root = roots + 2 * (j * k % n);
      real += parts[2 * j] * root[0] - parts[2 * j + 1] * root[1];
      imag += parts[2 * j] * root[1] + parts[2 * j + 1] * root[0];
    }
    y[k] = Complex128(real, imag);
  }
  return y;
}

// The whole sequence that `transform` takes `x` to stand for.
Signal Meant(Signal x, const Transform& transform) {
  const int64_t n = transform.length;
  for (int64_t j = 0; j < n; ++j) {
    const bool own_mirror = j == 0 || 2 * j == n;
    if (transform.form == Transform::kFromReal ||
        (transform.form == Transform::kToReal && own_mirror)) {
      x[j].imag(0);
    } else if (transform.form == Transform::kToReal && 2 * j > n) {
      x[j] = std::conj(x[n - j]);
    }
  }
  return x;
}

class FourierTest : public ThreadedTest {
 protected:
  ~FourierTest() override { hwy::SetSupportedTargetsForTest(0); }

  // Exact in f32.
  Signal Noise(int64_t count) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    Signal x(count);
    for (Complex128& value : x) value = {uniform(random_), uniform(random_)};
    return x;
  }

  Signal SignalOf(const Tensor& x) const {
    return ElementsOf<Complex128>(AsDtype(context_, x, Dtype::kC128).value());
  }

  // The relative root-mean-square error, in epsilons of `precision`.
  static double Distance(const Signal& actual, const Signal& expected,
                         Dtype precision) {
    double error = 0;
    double size = 0;
    for (size_t j = 0; j < actual.size(); ++j) {
      error += std::norm(actual[j] - expected[j]);
      size += std::norm(expected[j]);
    }
    return std::sqrt(error / size) / FloatLimitsOf(precision).epsilon;
  }

  void Check(const Transform& transform, const std::vector<int64_t>& targets) {
    const Signal x = Noise(transform.length);
    const Signal expected = NaiveDft(Meant(x, transform), transform.inverse);
    for (const int64_t target : targets) {
      hwy::SetSupportedTargetsForTest(target);
      for (const Dtype precision : {Dtype::kF32, Dtype::kF64}) {
        const Tensor y =
            Fourier(context_, TensorOf(x), transform, precision).value();
        ASSERT_EQ(y.count(), transform.result_extent());
        EXPECT_LT(Distance(SignalOf(y), expected, precision), 4)
            << "length " << transform.length << ", form " << transform.form
            << ", inverse " << transform.inverse << ", " << NameOf(precision)
            << ", " << hwy::TargetName(target);
      }
    }
  }

  std::mt19937 random_{std::mt19937::default_seed + GetParam()};
};

TEST_P(FourierTest, MatchesTheDefinitionAtEveryKindOfLength) {
  std::vector<int64_t> lengths = {125, 128, 243,  254, 257,
                                  360, 961, 1009, 1024};
  for (int64_t n = 1; n <= 76; ++n) lengths.push_back(n);
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (const int64_t n : lengths) {
    for (const Transform::Form form :
         {Transform::kComplex, Transform::kFromReal, Transform::kToReal}) {
      Check({.form = form, .length = n, .inverse = false}, targets);
      Check({.form = form, .length = n, .inverse = true}, targets);
    }
  }
}

TEST_P(FourierTest, ALongImpulseGivesTheRootsOfUnity) {
  for (const int64_t n : {1 << 17, 100003}) {
    Signal expected(n);
    for (int64_t k = 0; k < n; ++k) {
      const Extended turns = static_cast<Extended>(3 * k % n) / n;
      expected[k] =
          std::polar(Extended{1}, -2 * std::numbers::pi_v<Extended> * turns);
    }
    for (const Dtype precision : {Dtype::kF32, Dtype::kF64}) {
      const Tensor y = Fourier(context_, TensorOf<double>({0, 0, 0, 1}),
                               {.length = n}, precision)
                           .value();
      EXPECT_LT(Distance(SignalOf(y), expected, precision), 6) << n;
    }
  }
}

TEST_P(FourierTest, ALineInABatchGetsTheSameBitsAsOnItsOwn) {
  constexpr int64_t kLines = 37;
  for (const int64_t n : {60, 74, 77, 1024}) {
    const Tensor x = TensorOf(Noise(n * kLines), {n, kLines});
    const auto line = [](const Tensor& lines, int64_t i) {
      return lines.View(lines.layout().Selected(1, i));
    };
    for (const Transform::Form form :
         {Transform::kComplex, Transform::kFromReal, Transform::kToReal}) {
      const Transform transform{.form = form, .length = n};
      const Tensor all = Fourier(context_, x, transform, Dtype::kF32).value();
      for (int64_t i = 0; i < kLines; ++i) {
        const Tensor one =
            Fourier(context_, line(x, i), transform, Dtype::kF32).value();
        ASSERT_EQ(SignalOf(line(all, i)), SignalOf(one)) << n << " " << i;
      }
    }
  }
}

TEST_P(FourierTest, RefusesALengthBeyondTheBudget) {
  const absl::StatusOr<Tensor> y = Fourier(context_, TensorOf<double>({1}),
                                           {.length = 50'000'017}, Dtype::kF64);
  EXPECT_EQ(ReasonOf(y.status()), "MEMORY_LIMIT");
}

INSTANTIATE_TEST_SUITE_P(Threads, FourierTest, testing::Values(3));

}  // namespace
}  // namespace tensord::kernels
